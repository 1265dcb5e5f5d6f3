// One call into Thrust or CUB, chosen by -DCALL_NAME. See thrust_calls.py for its arrays.
#include <thrust/execution_policy.h>

#include <cstdio>
#include <stdexcept>

// Hands out pieces of the caller's buffer, so that no cudaMalloc is timed.
struct Scratch {
  using value_type = char;
  char* next;
  size_t left;

  char* allocate(size_t bytes) {
    bytes = (bytes + 255) / 256 * 256;
    if (bytes > left) throw std::length_error("the scratch buffer is too small");
    left -= bytes;
    next += bytes;
    return next - bytes;
  }
  void deallocate(char*, size_t) {}
};

#define POLICY thrust::cuda::par_nosync(scratch)

inline void check(cudaError_t status) {
  if (status) throw std::runtime_error(cudaGetErrorString(status));
}

inline void copy(int* to, const int* from, int n) {
  check(cudaMemcpyAsync(to, from, n * sizeof(int), cudaMemcpyDeviceToDevice));
}

#define CALL static void call(Scratch& scratch, int n, int* const* a)

#if defined(CALL_SORT)
#include <thrust/sort.h>
CALL {
  copy(a[1], a[0], n);
  thrust::sort(POLICY, a[1], a[1] + n);
}

#elif defined(CALL_SORT_BY_KEY)
#include <thrust/sort.h>
// A comparison of the user's own makes it a merge sort.
struct ByLowBits {
  __device__ bool operator()(int x, int y) const { return (x & 0xffff) < (y & 0xffff); }
};
CALL {
  copy(a[2], a[0], n);
  copy(a[3], a[1], n);
  thrust::stable_sort_by_key(POLICY, a[2], a[2] + n, a[3], ByLowBits());
}

#elif defined(CALL_INCLUSIVE_SCAN)
#include <thrust/scan.h>
CALL { thrust::inclusive_scan(POLICY, a[0], a[0] + n, a[1]); }

#elif defined(CALL_COPY_IF)
#include <thrust/copy.h>
struct IsOdd {
  __device__ bool operator()(int x) const { return x & 1; }
};
CALL { thrust::copy_if(POLICY, a[0], a[0] + n, a[1], IsOdd()); }

#elif defined(CALL_GATHER)
#include <thrust/gather.h>
CALL { thrust::gather(POLICY, a[0], a[0] + n, a[1], a[2]); }

#elif defined(CALL_REDUCE_BY_KEY)
#include <thrust/reduce.h>
CALL { thrust::reduce_by_key(POLICY, a[0], a[0] + n, a[1], a[2], a[3]); }

#elif defined(CALL_MERGE)
#include <thrust/merge.h>
CALL { thrust::merge(POLICY, a[0], a[0] + n, a[1], a[1] + n, a[2]); }

#elif defined(CALL_CUB_REDUCE)
#include <cub/device/device_reduce.cuh>
CALL { check(cub::DeviceReduce::Sum(scratch.next, scratch.left, a[0], a[1], n)); }

#elif defined(CALL_CUB_HISTOGRAM)
#include <cub/device/device_histogram.cuh>
CALL {
  using cub::DeviceHistogram;
  check(DeviceHistogram::HistogramEven(scratch.next, scratch.left, a[0], a[1], 257, 0, 1024, n));
}

#elif defined(CALL_CUB_SEGMENTED_REDUCE)
#include <cub/device/device_segmented_reduce.cuh>
CALL {
  check(cub::DeviceSegmentedReduce::Sum(scratch.next, scratch.left, a[0], a[2], n, a[1], a[1] + 1));
}
#endif

// Returns null, or what went wrong.
extern "C" const char* run(char* buffer, size_t bytes, int n, int* const* arrays) {
  static char problem[256];
  try {
    Scratch scratch{buffer, bytes};
    call(scratch, n, arrays);
    return nullptr;
  } catch (const std::exception& error) {
    snprintf(problem, sizeof problem, "%s", error.what());
    return problem;
  }
}
