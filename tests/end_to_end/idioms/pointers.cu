// Correct kernels that would mislead a naive search for each access's base pointer.
#include <cstdint>
#define K extern "C" __global__ void

K offset_first(size_t offset, char* p) { *(offset + p) = 1; }
K both_loaded(char** rows, size_t* offsets) { rows[threadIdx.x][offsets[threadIdx.x]] = 1; }
K integer_address(uint64_t offset, uint64_t address) { *(char*)(offset + address) = 1; }
K rebase(int* a, int* b, int** at) { b[*at - a] = -1; }
K rebase_bytes(char* a, char* b, char** at) { b[*at - a] = -1; }
K mirror(char* a, char* b, int n) {
  for (char* p = a + threadIdx.x; p < a + n; p += 32) b[p - a] = *p;
}
K explicit_delta(int* a, int* b, int n) {
  ptrdiff_t delta = (char*)b - (char*)a;
  for (int* p = a; p != a + n; ++p) *(int*)((char*)p + delta) = *p;
}
K three_streams(const int* a, const int* b, int* c, long n) {
  for (long i = 0; i < n; ++i) c[i] = a[i] + b[i];
}
K stencil(const int* a, int* b, int n, int w) {
  for (int i = w; i < n - w; ++i) b[i] = a[i - w] + a[i - 1] + a[i + 1] + a[i + w];
}
K walk_to_end(const int* p, const int* end, int* out) {
  while (p != end) *out++ = *p++;
}
K from_end(const int* end, int* out) { out[threadIdx.x] = end[-1 - (int)threadIdx.x]; }
K from_loaded_end(const int** end, int* out) { out[threadIdx.x] = (*end)[-1 - (int)threadIdx.x]; }
K one_based(int* a, int n) {
  int* from_one = a - 1;
  for (int i = 1; i <= n; ++i) from_one[i] *= 2;
}
K given_one_based(int* from_one, int n) {
  for (int i = 1; i <= n; ++i) from_one[i] *= 2;
}
K rounded_down(const int* p, int* out) {
  const int* line = (const int*)((uintptr_t)p & ~(uintptr_t)127);
  out[threadIdx.x] = line[p - line + threadIdx.x];
}
K compare_pointers(int* a, int* b, int** loaded, long* out) {
  out[0] = b - a;
  out[1] = (a < b) + 2 * (*loaded == a) + 4 * (*loaded + 4 == b);
  out[2] = *a + *b;
}
K looks_like_a_pointer(long long minus_one, int* a, long long* out) {
  out[0] = minus_one;
  out[1] = (a + 1)[minus_one];
}
K optional(const int* maybe, int* out) { out[threadIdx.x] = maybe ? maybe[threadIdx.x] : -1; }
K empty_buffer(const int* none, int* out, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = none[i];
}
K choose(int* a, int* b, int split) { (split > threadIdx.x ? a : b)[threadIdx.x] = -1; }
K merged_stores(int* a, int* b, int split) {
  if (split > threadIdx.x) a[threadIdx.x] = -1;
  else b[split] = -1;
}
K ping_pong(int* a, int* b, int n) {
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    b[threadIdx.x] = a[threadIdx.x + 1];
    int* old = a;
    a = b;
    b = old;
    __syncthreads();
  }
}
K align_up(char* p) { ((int4*)(((uintptr_t)p + 15) & ~(uintptr_t)15))[threadIdx.x] = int4{}; }
K align_by_remainder(char* a, char* b) { b[(uintptr_t)a & 15] = a[-(uintptr_t)a & 15]; }
K align_by_division(char* p, size_t k) { *(char*)(((uintptr_t)p + k - 1) / k * k) = -1; }
K low_tag(uintptr_t* links) { *(int*)(links[threadIdx.x] & ~(uintptr_t)3) = links[0] & 3; }
K xor_list(uintptr_t* a, uintptr_t* b, uintptr_t* c, int hops, int* out) {
  volatile uintptr_t *first = a, *second = b;
  *first = (uintptr_t)b;
  *second = (uintptr_t)a ^ (uintptr_t)c;
  volatile uintptr_t* node = a;
  uintptr_t previous = 0;
#pragma unroll 1
  while (hops--) {
    uintptr_t next = *node ^ previous;
    previous = (uintptr_t)node;
    node = (uintptr_t*)next;
  }
  *out = node[1];
}
K halves(const uint2* words) {
  uint2 w = words[threadIdx.x];
  *(int*)((uint64_t)w.y << 32 | w.x) = -1;
}
K shuffled(int* a, int* b) {
  int* p = threadIdx.x & 1 ? a : b;
  ((int*)__shfl_xor_sync(~0u, (unsigned long long)p, 1))[threadIdx.x] = -1;
}
struct Bytes {
  unsigned char raw[24];
};
K from_bytes(Bytes bytes) {
  int* p;
  memcpy(&p, bytes.raw + 8, 8);
  p[threadIdx.x] = -1;
}
K via_shared(int* a) {
  __shared__ int* box;
  if (threadIdx.x == 0) box = a + blockIdx.x;
  __syncthreads();
  box[threadIdx.x] = -1;
}
K via_atomic(unsigned long long* cursor) { *(int*)atomicAdd(cursor, 4) = -1; }
K self_relative(long* distance) { *(int*)((char*)distance + *distance) = -1; }
K pitched(char* p, size_t pitch, unsigned w) {
  ((int*)(p + blockIdx.x * pitch))[threadIdx.x * w] = -1;
}
K widened_global(const int* three, int* out) {
  const int* p = (const int*)__builtin_assume_aligned(three, 16);
  out[threadIdx.x] = p[0] + p[1] + p[2];
}
K predicated(int* a, int* b, int n) {
  int v = -1;
  asm volatile(
      "{ .reg .pred p; .reg .b32 old; setp.lt.s32 p, %1, %2; @p ld.s32 %0, [%3];"
      "@p st.s32 [%4], %0; @p atom.add.s32 old, [%3], 5; }"
      : "+r"(v) : "r"(threadIdx.x), "r"(n), "l"(a + threadIdx.x), "l"(b + threadIdx.x) : "memory");
}
K predicated_base(const int* a, const int* b, int* out, int n) {
  const int* p = b;
  asm("{ .reg .pred p; setp.lt.s32 p, %1, %2; @p mov.b64 %0, %3; }"
      : "+l"(p) : "r"(threadIdx.x), "r"(n), "l"(a));
  out[threadIdx.x] = p[threadIdx.x];
}
K prefetched(const int* a, int* out) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(a + threadIdx.x + 4096)));
  out[threadIdx.x] = __ldg(a + threadIdx.x) + __ldcg(a + 1);
}
K byte_atomic(unsigned char* bytes) {
  unsigned char* mine = bytes + threadIdx.x;
  unsigned* word = (unsigned*)((uintptr_t)mine & ~(uintptr_t)3);
  unsigned shift = ((uintptr_t)mine & 3) * 8, old = *word, seen;
  do {
    seen = old;
    unsigned updated = ((seen >> shift) + 1 & 255) << shift;
    old = atomicCAS(word, seen, seen & ~(255u << shift) | updated);
  } while (old != seen);
}
K short_atomic(unsigned short* values) { atomicCAS(values + threadIdx.x, threadIdx.x, 999); }
