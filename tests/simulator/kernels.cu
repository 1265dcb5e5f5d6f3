#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
constexpr unsigned ALL = 0xffffffff;

KERNEL axpy(float a, const float *x, float *y, int n) {
  if (ID < n) y[ID] += a * x[ID];
}

KERNEL coordinates(int *out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block * 1000 + thread;
}

KERNEL collatz(int *steps, unsigned *together) {
  int count = 0;
  for (unsigned n = ID + 1; n != 1; count++) {
    if (n % 2 == 0) { n /= 2; continue; }
    n = 3 * n + 1;
  }
  steps[ID] = count;
  together[ID] = __activemask();
}

KERNEL block_sum(const int *in, int *out, int n) {
  extern __shared__ int partial[];
  if (ID >= n) return;
  int live = min(blockDim.x, n - blockIdx.x * blockDim.x);
  partial[threadIdx.x] = in[ID];
  for (int step = 1; step < live; step *= 2) {
    __syncthreads();
    if (threadIdx.x % (2 * step) == 0 && threadIdx.x + step < live)
      partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

KERNEL votes(const int *in, int *out) {
  int value = in[ID], *mine = out + 11 * ID;
  mine[0] = __syncthreads_count(value & 1);
  mine[1] = __syncthreads_or(value == 3);
  mine[2] = __syncthreads_and(value != 3);
  mine[3] = __ballot_sync(ALL, value & 1);
  mine[4] = __match_any_sync(ALL, value);
  mine[5] = __reduce_min_sync(ALL, value);
  mine[6] = __shfl_up_sync(ALL, value, 3, 8);
  mine[7] = __shfl_down_sync(ALL, value, 3, 16);
  mine[8] = __shfl_sync(ALL, value, 5, 8);
  mine[9] = __reduce_add_sync(threadIdx.x & 1 ? 0xaaaaaaaa : 0x55555555, value);
  if (threadIdx.x & 1) mine[10] = __shfl_xor_sync(ALL, value, 1) + 100;
  else mine[10] = -__shfl_xor_sync(ALL, 2 * value, 1);
}

KERNEL locked_count(int *lock, volatile int *count) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL wait_for_next_block(volatile int *depth) {
  if (threadIdx.x == 0) {
    int next = 0;
    while (blockIdx.x + 1 < gridDim.x && !(next = depth[blockIdx.x + 1])) {}
    depth[blockIdx.x] = next + 1;
  }
  __syncthreads();
}

KERNEL atomics(const int *slots, int *cells, float *sums, int *tickets) {
  int slot = slots[ID], *cell = cells + 6 * slot;
  tickets[ID] = atomicAdd(cell, 1);
  atomicMax(cell + 1, (int)ID);
  atomicXor(cell + 2, (int)ID);
  atomicInc((unsigned *)cell + 3, 6);
  if (atomicCAS(cell + 4, 0, 1) == 0) atomicAdd(cell + 5, 1);
  atomicAdd(sums + slot, 0.5f);
}

struct Pair { char tag; double value; int parts[3]; };
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ Pair bump(Pair pair, int i) { pair.parts[i % 3] += pair.tag; return pair; }
__device__ __noinline__ int nested(int *outer, int depth) {
  int inner[4];
  for (int i = 0; i < 4; i++) inner[i] = outer[i] + 1;
  return depth ? nested(inner, depth - 1) + inner[depth % 4] : 0;
}
__device__ int twice(int x) { return 2 * x; }
__device__ int square(int x) { return x * x; }
__device__ int (*table[])(int) = {twice, square};

KERNEL calls(int *out, Pair pair) {
  int start[4] = {0, 10, 20, 30}, *mine = out + 4 * ID;
  mine[0] = fibonacci(ID % 10);
  mine[1] = bump(pair, ID).parts[1];
  mine[2] = nested(start, ID % 5);
  mine[3] = table[ID % 2](ID);
}

__constant__ int constants[2][2] = {{5}, {7, 8}};
__device__ int pool[4] = {1, 2, 3, 4};
__device__ int *pool_end = pool + 3;
__device__ __noinline__ int inspect(const int *p) {
  return *p * 10 + __isGlobal(p) + 2 * __isShared(p) + 3 * __isLocal(p) + 4 * __isConstant(p);
}

KERNEL spaces(int *out) {
  __shared__ int shared[32];
  int local = 100 + ID;
  shared[ID] = 200 + ID;
  const int *choices[] = {pool_end, shared + ID, &local, &constants[1][0]};
  out[ID] = inspect(choices[ID % 4]);
}

KERNEL heap(unsigned long long *out, int size) {
  void *first = malloc(size);
  out[0] = (unsigned long long)first;
  free(first);
  void *second = malloc(size);
  out[1] = (unsigned long long)second;
  out[2] = (unsigned long long)malloc(size);
  free(second);
}

KERNEL greet(int limit) {
  printf("%d %5.2f|%-4s|%llx %c %03u%%\n", -(int)ID, 1.5 * ID, "ab", 1ull << 40, 'z', ID);
  assert(ID < limit);
}
