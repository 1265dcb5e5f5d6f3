// Kernels that sum `count` bytes at `bytes` by whole aligned blocks. `extra` more blocks are a bug.
#include <cstdint>
#define K extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define CALLED __device__ __noinline__
using u8 = uint8_t;
using Block = const uint4;

INLINE int sum_of(uint4 block, int first, int count) {
  unsigned words[4] = {block.x, block.y, block.z, block.w};
  int sum = 0;
#pragma unroll
  for (int k = 0; k < 16; k++)
    if (first + k >= 0 && first + k < count) sum += words[k / 4] >> 8 * (k % 4) & 255;
  return sum;
}

// Thread t takes block t, which `body` reads. `at` is the address of the first byte.
#define SUM(body)                                                            \
  INLINE void sum(const u8* p, int count, int extra, int size, int* total) { \
    size_t at = (size_t)p;                                                   \
    int t = threadIdx.x, skip = at & 15;                                     \
    if (t >= (skip + count + 15) / 16 + extra) return;                       \
    uint4 block;                                                             \
    body;                                                                    \
    atomicAdd(total, sum_of(block, 16 * t - skip, count));                   \
  }
#define BLOCKS(address) SUM(block = ((Block*)(address))[t])

#if defined(masked)
BLOCKS(at & ~size_t(15))
#elif defined(shifted)
BLOCKS(at >> 4 << 4)
#elif defined(divided)
BLOCKS(at / 16 * 16)
#elif defined(less_remainder)
BLOCKS(p - at % 16)
#elif defined(less_low_bits)
BLOCKS(p - skip)
#elif defined(masked_by_variable)
BLOCKS(at & ~size_t(size - 1))
#elif defined(less_variable_remainder)
BLOCKS(p - at % size)
#elif defined(masked_last)
SUM(block = *(Block*)(at + 16 * t & ~size_t(15)))
#elif defined(from_the_end)
SUM(block = ((Block*)(at + count + 15 & ~size_t(15)))[t - (skip + count + 15) / 16])
#elif defined(rounded_by_callee)
CALLED const u8* align_down(const u8* p, size_t to) { return (const u8*)((size_t)p & ~(to - 1)); }
BLOCKS(align_down(p, 16))
#elif defined(remainder_by_callee)
CALLED int misalignment(const void* p) { return (size_t)p % 16; }
BLOCKS(p - misalignment(p))
#elif defined(read_by_callee)
CALLED uint4 read(Block* blocks, int i) { return blocks[i]; }
SUM(block = read((Block*)(at & ~size_t(15)), t))
#elif defined(rounded_and_read_by_callees)
CALLED Block* align_down(const u8* p, size_t to) { return (Block*)((size_t)p / to * to); }
CALLED uint4 read(Block* blocks, int i) { return blocks[i]; }
SUM(block = read(align_down(p, size), t))
#elif defined(carried_round_a_loop)
SUM(block = {}; int i = 0; for (Block* q = (Block*)(p - skip); i <= t; q++, i++) {
  uint4 next = *q;
  block = next.x == 0x12345678 && i < t ? block : next;
  if (next.y == 0x12345678) break;
})
#elif defined(read_in_pieces)
SUM(auto words = (const volatile unsigned*)((Block*)(at & ~size_t(15)) + t);
    block = make_uint4(words[0], words[1], words[2], words[3]))
#elif defined(copied_asynchronously)
SUM(__shared__ uint4 tile[32];
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(unsigned(
                     __cvta_generic_to_shared(tile + t))), "l"(p - skip + 16 * t) : "memory");
    block = tile[t])
#elif defined(kept_in_memory)
struct Cursor { Block* blocks; };
CALLED void start(Cursor* cursor, const u8* p) { cursor->blocks = (Block*)((size_t)p & -16); }
SUM(Cursor cursor; start(&cursor, p); block = cursor.blocks[t])
#endif

#ifdef SPACES
// Each array starts and ends inside a block, where its neighbours may lie.
template <int N>
INLINE void sum_copy(u8 (&before)[5], u8 (&own)[N], const u8* bytes, int extra, int size, int* total) {
  for (int i = 0; i < 5; i++) before[(i + size) % 5] = 1;
  for (int i = 0; i < N; i++) own[(i + size) % N] = bytes[(i + size) % N];
  __syncthreads();
  sum(own, N, extra, size, total);
  if (before[size % 5] != 1) *total = 0;
}
K in_shared(const u8* bytes, int extra, int size, int* total) {
  __shared__ u8 before[5], own[37];
  sum_copy(before, own, bytes, extra, size, total);
}
K in_local(const u8* bytes, int extra, int size, int* total) {
  u8 before[5], own[37];
  sum_copy(before, own, bytes, extra, size, total);
}
__device__ u8 variable_before[5], variable[37];
K in_variable(const u8* bytes, int extra, int size, int* total) {
  sum_copy(variable_before, variable, bytes, extra, size, total);
}
#endif

#ifndef OTHERS
K in_global(const u8* bytes, int extra, int size, int* total) { sum(bytes + 3, 34, extra, size, total); }
#else
// Each of these takes a buffer that ends inside a block, and the number of elements in it.
#define EACH(name, type, body)                  \
  K name(type* a, int n, int* out) {            \
    int i = threadIdx.x;                        \
    body;                                       \
  }
EACH(legal_bits_set, unsigned, atomicOr(a + (i >> 5), 1u << (i & 31)))
EACH(legal_bits_cleared, unsigned, atomicAnd(a + i / 32, ~(1u << i % 32)))
EACH(legal_bits_tested, unsigned, out[i] = a[i / 32] >> i % 32 & 1)
EACH(legal_bits_in_longs, unsigned long long, atomicXor(a + i / 64, 1ull << i % 64))
EACH(legal_bits_of_one_word, unsigned, if (threadIdx.x < 32) atomicOr(a + i / 32, 1u << i % 32))
EACH(legal_bits_read_in_one_word, unsigned, if (threadIdx.x < 32) out[i] = a[i / 32] >> i % 32 & 1)
EACH(legal_bits_by_ballot, unsigned, unsigned all = __activemask(); if (i % 32 == 0) a[i / 32] = all)

INLINE float add(float4 v) { return v.x + v.y + v.z + v.w; }
#define VECTORS ((float4*)a)
EACH(tail_by_pointer, float, if (4 * i < n) out[i] = add(*(float4*)(a + 4 * i)))
EACH(tail_by_count, float, if (i < (n + 3) / 4) out[i] = add(VECTORS[i]))
EACH(tail_by_exact_quotient, float, int first = 4 * i; if (first < n) out[i] = add(VECTORS[first / 4]))
EACH(tail_in_a_loop, float, for (int k = 0; k < (n + 3) / 4; k++) out[i] += add(VECTORS[k]))
EACH(tail_in_a_stride, float,
     for (int k = 4 * i; k < n; k += 4 * blockDim.x) out[i] += add(VECTORS[k / 4]))
EACH(tail_of_a_row, float, if (4 * i < n) out[i] = add(VECTORS[blockIdx.x * (n / 4) + i]))
EACH(tail_of_a_tile, float, if (4 * i < n) out[i] = add(*(float4*)(a + i / 2 * 8 + i % 2 * 4)))
EACH(tail_of_words_in_a_block, float,
     if (16 + i < (n + 3) / 4 * 4) out[i] = ((float*)((size_t)a & ~size_t(15)))[16 + i])
EACH(tail_after_unrolling, u8, _Pragma("unroll 8") for (size_t k = 0; k < (n + 3) / 4 * 16; k += 4)
                                   out[i] += *(const volatile int*)(a + k))
EACH(tail_stored_in_a_block, float, if (16 + i < (n + 3) / 4 * 4 && i == 7)
     ((float*)((size_t)(a + 20) & ~size_t(15)))[3] = 0)
EACH(tail_stored, float, if (4 * i < n) VECTORS[i] = float4{})
EACH(tail_of_a_later_row, float, if (i < 2) out[i] = add(VECTORS[(n - 1) / 4 - 1 + i]))
EACH(tail_stored_by_element, float, if (i == 0) VECTORS[(n - 1) / 4] = float4{})
EACH(tail_stored_backwards, float, if (i > 22 - n) VECTORS[7 - (threadIdx.x & 7)] = float4{})
EACH(tail_after_rounding_up, float,
     if (4 * i < n) out[i] = add(((float4*)((size_t)a + 15 & ~size_t(15)))[i]))
EACH(tail_after_a_head, float, int head = (16 - (size_t)a % 16) % 16 / 4;
     if (head + 4 * i < n) out[i] = add(((float4*)(a + head))[i]))

// These round an index, and then take care to use only the elements that exist.
EACH(part_picked, int, if (i < n) { int4 v = ((int4*)a)[i / 4]; out[i] = ((int*)&v)[i % 4]; })
EACH(part_summed, float, float4 v = VECTORS[(n - 1) / 4]; int left = (n - 1) % 4;
     out[i] = 1e7f * (v.x + (left > 0 ? v.y : 0) + (left > 1 ? v.z : 0) + (left > 2 ? v.w : 0)))
EACH(part_weighted, float, float4 v = VECTORS[(n - 1) / 4]; int left = (n - 1) % 4;
     out[i] = 1e6f * (v.x + v.y * (left > 0) + v.z * (left > 1) + v.w * (left > 2)))
EACH(part_changed, int, for (int k = 0; k < n && i == 0; k++) {
     int4 v = ((int4*)a)[k / 4]; ((int*)&v)[k % 4] = k; ((int4*)a)[k / 4] = v; })
EACH(part_counted, unsigned long long, for (int k = 0; k < n && i == 0; k++)
     a[k / 2] = a[k / 2] + (1ull << k % 2 * 32))

// A debug build splits a pair into words.
EACH(part_of_a_pair_picked, int, if (i < n) { int2 v = ((int2*)a)[i / 2]; out[i] = i % 2 ? v.y : v.x; })
EACH(part_of_a_pair_indexed, float,
     if (i < n) { float2 v = ((float2*)a)[i / 2]; out[i] = 1e7f * ((float*)&v)[i % 2]; })
EACH(part_of_a_pair_changed, int, for (int k = 0; k < n && i == 0; k++) {
     int2 v = ((int2*)a)[k / 2]; ((int*)&v)[k % 2] = k; ((int2*)a)[k / 2] = v; })
EACH(part_masked, int, int4 v = ((int4*)a)[(n - 1) / 4]; int left = (n - 1) % 4;
     out[i] = v.x ^ (left > 0 ? v.y : 0) ^ (left > 1 ? v.z : 0) ^ (left > 2 ? v.w : 0))
EACH(part_at_either_end, int,
     if (i < n) { int4 v = ((int4*)a)[i / 4]; out[i] = i % 4 < 3 ? v.x : v.w; })
EACH(part_of_a_half, int, if (i < n) { int4 v = ((int4*)a)[i / 4]; out[i] = i % 4 ? v.y : v.x; })
EACH(tail_of_a_pair_summed, float, float2 v = ((float2*)a)[(n - 1) / 2]; out[i] = v.x + v.y)
EACH(tail_of_a_pair_copied, int, if (i == 0) *(int2*)out = ((int2*)a)[(n - 1) / 2])
EACH(tail_of_a_pair_stored, int, if (i == 0) ((int2*)a)[(n - 1) / 2] = int2{})
EACH(tail_of_a_pair_of_words, int, int k = (n - 1) / 2 * 2; out[i] = a[k] * a[k + 1])
EACH(tail_of_a_pair_compared, int, int k = (n - 1) / 2 * 2; out[i] = a[k] < a[k + 1])
EACH(tail_of_a_pair_sorted, int, int k = (n - 1) / 2 * 2; int x = a[k]; int y = a[k + 1];
     if (i == 0 && x >= y) { a[k] = y; a[k + 1] = x; })
EACH(tail_of_a_pair_rotated, float, int k = (n - 1) / 2 * 2; float x = a[k]; float y = a[k + 1];
     out[i] = i % 2 ? x - y : x + y)
EACH(tail_of_a_partner, int, if (i == 0) out[i] = a[(n - 1) / 2 * 2 + 1])

// A debug build splits this store into words.
EACH(part_cleared, int, *(int4*)((size_t)(a + n - 1) & ~size_t(15)) = make_int4(0, 0, 0, 0))
#endif
