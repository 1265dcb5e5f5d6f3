// A comment "bug: CASE" marks the line that the case's report must name. Indices arrive at run time
// and results are used, since the compiler deletes any other bad access.
#pragma once
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__ __noinline__

// Inline, so that the array's address does not escape.
#define FILL(array, count, seed) \
  for (int k = 0; k < (count); ++k) (array)[k] = (seed) + k

FUNCTION void fill(int* p, int count, int seed) { FILL(p, count, seed); }

FUNCTION int total(const int* p, int count) {
  int sum = 0;
  for (int k = 0; k < count; ++k) sum += p[k];
  return sum;
}
