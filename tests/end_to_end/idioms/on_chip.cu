// Correct uses of local and shared memory whose objects are hard to tell apart in PTX.
#define K extern "C" __global__ void

__device__ __noinline__ void fill(int* p, int n) {
  for (int i = 0; i < n; ++i) p[i] = i * n;
}
__device__ __noinline__ int before(const int* end, int i) { return end[-i]; }

K constant_elements(int* out, int i) {
  int a[8], b[12];
  fill(a, 8), fill(b, 12);
  out[0] = a[5] + b[7] + a[i + 2] + b[i - 1];
}
K interior_pointer(int* out, int i) {
  int a[16], b[16];
  fill(a + 4, 12), fill(b + 8, 8);
  out[0] = (a + 4)[i] + (b + 16)[-i];
}
K local_end_passed(int* out, int i) {
  int a[8], b[8];
  fill(a, 8), fill(b, 8);
  out[0] = before(a + 8, i) + 100 * before(b + 8, i);
}
K disjoint_scopes(int* out, int i) {
  { int a[8]; fill(a, 8); out[0] = a[i]; }
  { int b[32]; fill(b, 32); out[1] = b[4 * i]; }
}
K one_big_or_two_small(int* out, int i) {
  if (threadIdx.x & 1) { int a[32]; fill(a, 32); out[0] = a[4 * i]; }
  else { int b[8], c[8]; fill(b, 8); fill(c, 8); out[1] = b[i] + c[i]; }
}
K padded(int* out, int n) {
  char c[5];
  double d[3];
  short s[3];
  for (int k = 0; k < n; ++k) c[k] = k, d[k] = k, s[k] = k;
  out[0] = c[out[2]] + d[out[2]] + s[out[2]];
}
K backwards(int* out, int n) {
  int a[16], b[16];
  for (int k = n; k > 0; --k) a[k - 1] = out[k], b[16 - k] = out[2 * k];
  out[0] = a[out[1]] + b[out[2]];
}
struct Record {
  int head[4], flag, tail[6];
};
K members(int* out, int i) {
  Record r;
  fill(r.head, 4), fill(r.tail, 6);
  r.flag = i;
  out[0] = r.head[i] + r.tail[i + 2] + before(r.tail, 2);
}
K matrix(int* out, int i) {
  int m[4][4];
  fill(m[0], 16);
  out[0] = m[2][i] + m[i][3];
}
K with_alloca(int* out, int n) {
  int fixed[4];
  fill(fixed, 4);
  int* p;
  // NVRTC has no alloca; this is what nvcc makes of it.
  asm volatile("alloca.u64 %0, %1, 16; cvta.local.u64 %0, %0;" : "=l"(p) : "l"(n * sizeof(int)));
  fill(p, n);
  out[0] = p[n - 1] + fixed[out[3]];
}
K offset_by_or(int* out, int i) {
  alignas(16) int a[4], b[4];
  fill(a + 1, 3), fill(b + 2, 2);
  out[0] = a[i] + b[i];
}
K unmarked_scalar(int* out, int i) {
  int a[4];
  fill(a, 4);
  volatile int after = i;
  out[0] = a[i] + after;
}
__device__ __noinline__ int nest(const int* outermost, const int* parent, int depth) {
  int own[2] = {*parent + 1, depth};
  return depth ? nest(outermost, own, depth - 1) * 3 + own[depth & 1] : *outermost + *parent;
}
K nested_frames(int* out, int depth) {
  int top[2] = {out[1], out[2]};
  out[0] = nest(top + 1, top, depth);
}
K any_space(int* g, int i) {
  __shared__ int s[32];
  int l[32];
  int* p = threadIdx.x == 0 ? g : threadIdx.x == 1 ? s : l;
  p[i] = threadIdx.x + 50;
  __syncthreads();
  g[threadIdx.x] = p[g[i + 1] - 1];
}

__shared__ int module_wide[32];
extern __shared__ float dynamic_floats[];
extern __shared__ int dynamic_ints[];

K separate(int* out, int i) {
  __shared__ int a[32], b[32], scalar;
  a[threadIdx.x] = b[threadIdx.x] = module_wide[threadIdx.x] = out[threadIdx.x];
  if (threadIdx.x == 0) scalar = i;
  __syncthreads();
  out[threadIdx.x] = a[i - 1] + b[31 - i] + a[5] + scalar + module_wide[i];
}
K carved(int* out, int n) {
  float* x = dynamic_floats;
  int* y = dynamic_ints + n;
  x[threadIdx.x] = y[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = x[n - 1] + y[n - 1 - threadIdx.x];
}
K double_buffer(int* out, int n) {
  __shared__ int a[32], b[64];
  int *from = a, *to = b;
  from[threadIdx.x] = out[threadIdx.x];
#pragma unroll 1
  for (int d = 1; d < n; d *= 2) {
    __syncthreads();
    to[threadIdx.x] = from[threadIdx.x] + (threadIdx.x >= d ? from[threadIdx.x - d] : 0);
    int* old = from;
    from = to;
    to = old;
  }
  out[threadIdx.x] = from[threadIdx.x];
}
K two_streams(int* out, int n) {
  __shared__ int a[32], b[32];
  a[threadIdx.x] = b[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0)
    for (int k = 1; k < n; ++k) b[k] = a[k - 1] + a[n - k];
  __syncthreads();
  out[threadIdx.x] = b[threadIdx.x];
}
K shared_end_passed(int* out, int i) {
  __shared__ int a[32], b[32];
  a[threadIdx.x] = threadIdx.x, b[threadIdx.x] = 100 * threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = before(a + 32, i) + before(b + 32, i) + before(a, 0) + before(b, 0);
}
// The compiler reads these 12 bytes with one 16-byte load.
K widened_shared(float* out) {
  __shared__ __align__(16) float s[3];
  if (threadIdx.x < 3) s[threadIdx.x] = threadIdx.x + 1;
  __syncthreads();
  out[threadIdx.x] = s[0] + s[1] + s[2];
}
K mirrored(int* out, int n) {
  __shared__ int a[32], b[32];
  a[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  for (int* p = a + threadIdx.x; p < a + n; p += 32) b[p - a] = *p;
  __syncthreads();
  out[threadIdx.x] = b[n - 1 - threadIdx.x];
}
K shared_round_trip(int* out) {
  __shared__ int a[32];
  unsigned address = __cvta_generic_to_shared(a + threadIdx.x);
  *(int*)__cvta_shared_to_generic(__shfl_xor_sync(~0u, address, 1)) = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = a[threadIdx.x] + __isShared(a + out[40]) + __isGlobal(out);
}
