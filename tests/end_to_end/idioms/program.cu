// Correct uses of variables, structs by value, calls of every kind, and the device's C library.
#include <cassert>
#include <cstdio>
#define K extern "C" __global__ void

struct Entry {
  char tag;
  const char* name;
  float* data;
};
__device__ float pool[64] = {1.f, -2.5f};
__device__ float* middle = pool + 32;
__device__ Entry entries[2] = {{1, "low", pool}, {2, "high", pool + 32}};
__constant__ float weights[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};
__constant__ float* channels[2] = {pool, pool + 16};
__device__ const float* alias_of_constant = &weights[1][0];
__managed__ int managed_values[2] = {5, 6};

K variables(float* out, int i) {
  static const short primes[] = {2, 3, 5, 7, 11, 13};
  out[0] = weights[i][i] + channels[i][i] + middle[-31 * i] + entries[i].data[i];
  out[1] = entries[i].name[i] + primes[5 * i] + alias_of_constant[i] + managed_values[i];
}

struct Rows {
  int* row[4];
};
__device__ __noinline__ int pick(const Rows& rows, int i) { return rows.row[i][i]; }
__device__ __noinline__ Rows advance(Rows rows) {
  for (int*& row : rows.row) ++row;
  return rows;
}
K by_value_indexed(Rows rows) { rows.row[blockIdx.x][threadIdx.x] = -1; }
K by_value_written(Rows rows, int* p, int i) {
  rows.row[i] = p;
  rows.row[blockIdx.x][threadIdx.x] = -1;
}
K by_value_returned(Rows rows, int i) { advance(rows).row[i][-1] = -1; }
K grid_constant(const __grid_constant__ Rows rows, int* out) {
  out[threadIdx.x] = pick(rows, threadIdx.x);
}

struct Shape {
  __device__ virtual int area(const int* scale) const = 0;
  __device__ virtual ~Shape() {}
};
struct Square : Shape {
  int side = 2;
  __device__ int area(const int* scale) const override { return side * side * scale[0]; }
};
struct Disc : Shape {
  int radius = 5;
  __device__ int area(const int* scale) const override { return 3 * radius * radius * scale[1]; }
};
__device__ __noinline__ int* step_up(int* p, int i) { return p + i; }
__device__ __noinline__ int* step_down(int* p, int i) { return p - i; }
__device__ int* (*steps[2])(int*, int) = {step_up, step_down};

K dispatch(int* out, const int* scale, int which) {
  Shape* shape = threadIdx.x & 1 ? (Shape*)new Square : new Disc;
  *steps[which](out + 3, threadIdx.x) = shape->area(scale);
  delete shape;
}
K interpret(const unsigned char* code, int* a, int* b, int n) {
  int value = 0;
  for (int pc = 0; pc < n; ++pc) switch (code[pc]) {
      case 0: value += a[pc]; break;
      case 1: value -= b[pc]; break;
      case 2: a[value & 7] = pc; break;
      case 3: ++a; break;
      case 4: a = b; break;
      case 5: value = atomicAdd(a, value); break;
      case 6: return;
    }
  *a = value;
}
K two_entries(int* p, int* q, int n) {
  if (n & 1) goto second;
first:
  *p++ = n;
  if (--n < 0) return;
second:
  *q++ = *p;
  if (--n > 0) goto first;
}

struct Node {
  Node* next;
  int value;
};
K heap(int* out, int n) {
  Node* head = nullptr;
  for (int i = 0; i < n; ++i) head = new Node{head, i};
  int* scratch = (int*)malloc(n * sizeof(int));
  memset(scratch, 0, n * sizeof(int));
  while (Node* node = head) {
    scratch[node->value] += node->value;
    head = node->next;
    delete node;
  }
  memcpy(out + n * threadIdx.x, scratch, n * sizeof(int));
  free(scratch);
  free(head);
}
// Huge arguments take a slow path, with a hidden table and a hidden local array.
K maths(float* f) { f[threadIdx.x] = sinf(1e20f * (threadIdx.x + 1)); }

__device__ __noinline__ void spell(char* word) { word[0] = 'o', word[1] = 'k', word[2] = 0; }
K greet(const char* name, int* out) {
  char word[3];
  spell(word);
  assert(name[0] != 0);
  *out = printf("%s is %s\n", name, word);
}
