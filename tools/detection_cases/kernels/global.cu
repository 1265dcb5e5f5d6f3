#include "common.cuh"

KERNEL global_tail_write(int* out, int* data, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] = 3 * i;  // bug: global_tail_write
}

KERNEL global_underflow_read(int* out, const int* data, int first) {
  int i = first + threadIdx.x;
  int left = data[i - 1];  // bug: global_underflow_read
  out[threadIdx.x] = data[i] - left;
}

KERNEL global_neighbour_read(int* out, const char* data, long long offset) {
  out[0] = data[offset];  // bug: global_neighbour_read
}

KERNEL global_neighbour_write(int* out, char* data, long long offset) {
  data[offset] = 7;  // bug: global_neighbour_write
}

KERNEL managed_one_byte_write(int* out, char* text, int length) {
  for (int i = 0; i < length; ++i) text[i] = 'a';
  text[length] = 0;  // bug: managed_one_byte_write
}

KERNEL managed_loop_read(int* out, const int* data, int last) {
  int sum = 0;
  for (int i = threadIdx.x; i <= last; i += blockDim.x)
    sum += data[i];  // bug: managed_loop_read
  out[threadIdx.x] = sum;
}

KERNEL managed_neighbour_read(int* out, char** rows, long long offset) {
  const char* row = rows[0];
  out[0] = row[offset];  // bug: managed_neighbour_read
}

KERNEL managed_neighbour_atomic(int* out, int* bins, long long offset) {
  atomicAdd(&bins[offset / 4], 1);  // bug: managed_neighbour_atomic
}
