// Asynchronous copies and mbarriers. Every kernel here runs blocks of 32 threads.
#include "common.cuh"

// Macros, so that each instruction is on its user's line in every kind of build.
#define SHARED(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define GLOBAL(p) "l"(__cvta_generic_to_global(p))
#define COPY(to, from) \
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::SHARED(to), GLOBAL(from) : "memory")
#define COPY_BYTES(to, from, bytes)                                                       \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::SHARED(to), GLOBAL(from), \
               "r"(bytes) : "memory")
#define COPY_UNLESS(to, from, skip)                                                            \
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], " \
               "16, p; }" ::SHARED(to), GLOBAL(from), "r"((int)(skip)) : "memory")
#define WAIT_FOR_COPIES() asm volatile("cp.async.wait_all;" ::: "memory")

KERNEL copy_source_read(int* out, const int4* data, int first) {
  __shared__ int4 tile[32];
  COPY(tile + threadIdx.x, data + first + threadIdx.x);  // bug: copy_source_read
  WAIT_FOR_COPIES();
  out[threadIdx.x] = tile[threadIdx.x].w;
}

KERNEL copy_destination_write(int* out, const int4* data, int first) {
  __shared__ int4 tile[33];
  COPY(tile + first + threadIdx.x, data + threadIdx.x);  // bug: copy_destination_write
  WAIT_FOR_COPIES();
  __syncthreads();
  out[threadIdx.x] = tile[2 + threadIdx.x / 2].w;
}

KERNEL copy_size_mask_read(int* out, const int4* data, int bytes) {
  __shared__ int4 tile[32];
  int mine = min(max(bytes - 16 * (int)threadIdx.x, 0), 16);
  COPY_BYTES(tile + threadIdx.x, data + threadIdx.x, mine);  // bug: copy_size_mask_read
  WAIT_FOR_COPIES();
  out[threadIdx.x] = tile[threadIdx.x].x + tile[threadIdx.x].w;
}

KERNEL copy_predicate_mask_read(int* out, const int4* data, int count) {
  __shared__ int4 tile[32];
  int t = threadIdx.x;
  COPY_UNLESS(tile + t, data + t, t >= count);  // bug: copy_predicate_mask_read
  WAIT_FOR_COPIES();
  out[t] = tile[t].w;
}

#define BARRIER_INIT(barrier, count) \
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::SHARED(barrier), "r"(count) : "memory")
#define BARRIER_ARRIVE(barrier) \
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::SHARED(barrier) : "memory")
#define BARRIER_EXPECT(barrier, bytes)                                                 \
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::SHARED(barrier), \
               "r"(bytes) : "memory")
#define BARRIER_WAIT(barrier)                                                                  \
  for (int ready = 0; !ready;)                                                                 \
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; "         \
               "selp.s32 %0, 1, 0, p; }" : "=r"(ready) : SHARED(barrier) : "memory")
#define FENCE_ASYNC() asm volatile("fence.proxy.async;" ::: "memory")
#define BULK_LOAD(to, from, bytes, barrier)                                                     \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], " \
               "%2, [%3];" ::SHARED(to), GLOBAL(from), "r"(bytes), SHARED(barrier) : "memory")
#define BULK_STORE(to, from, bytes)                                                   \
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::GLOBAL(to), \
               SHARED(from), "r"(bytes) : "memory")

// Every thread waits for the bytes of a copy that a failed check does not let through.
KERNEL bulk_load(int* out, const int* data, int bytes) {
  __shared__ alignas(128) int tile[64];
  __shared__ unsigned long long barrier;
  if (threadIdx.x == 0) BARRIER_INIT(&barrier, 1);
  FENCE_ASYNC();
  __syncthreads();
  if (threadIdx.x == 0) {
    BARRIER_EXPECT(&barrier, bytes);
    BULK_LOAD(tile, data, bytes, &barrier);  // bug: bulk_source_read bulk_destination_write
  }
  BARRIER_WAIT(&barrier);
  out[threadIdx.x] = tile[threadIdx.x];
}

KERNEL bulk_store_write(int* out, int* data, int bytes) {
  __shared__ alignas(128) int tile[64];
  tile[threadIdx.x] = tile[32 + threadIdx.x] = 3 * threadIdx.x;
  FENCE_ASYNC();
  __syncthreads();
  if (threadIdx.x == 0) {
    BULK_STORE(data, tile, bytes);  // bug: bulk_store_write
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
}

// With the bug, one arrival goes elsewhere, so the barrier's phase never completes.
KERNEL mbarrier_arrive(int* out, int last_stage) {
  __shared__ unsigned long long stages[2];
  if (threadIdx.x == 0) BARRIER_INIT(stages + 1, 32);
  __syncthreads();
  int stage = threadIdx.x == 31 ? last_stage : 1;
  BARRIER_ARRIVE(stages + stage);  // bug: mbarrier_arrive
  BARRIER_WAIT(stages + 1);
  out[threadIdx.x] = stage;
}

#define CLUSTER_SYNC() asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory")

extern "C" __global__ void __cluster_dims__(2, 1, 1) cluster_write(int* out, int shift) {
  __shared__ int inbox[32], other[32];
  inbox[threadIdx.x] = other[threadIdx.x] = 1;
  CLUSTER_SYNC();
  int* remote = (int*)__cluster_map_shared_rank(inbox, blockIdx.x ^ 1);
  remote[threadIdx.x + shift] = blockIdx.x + 10;  // bug: cluster_write
  CLUSTER_SYNC();
  out[32 * blockIdx.x + threadIdx.x] = inbox[31 - threadIdx.x] + other[31 - threadIdx.x];
}
