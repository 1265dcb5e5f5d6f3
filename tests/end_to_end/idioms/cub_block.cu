#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

// One block of 128 threads and 512 keys. `out` has 512 + 256 + 1 elements.
extern "C" __global__ void block_algorithms(const int* in, int* out) {
  using Sort = cub::BlockMergeSort<int, 128, 4>;
  using Flag = cub::BlockDiscontinuity<int, 128>;
  using Scan = cub::BlockScan<int, 128>;
  using Count = cub::BlockHistogram<int, 128, 4, 256>;
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Sort::TempStorage sort;
  __shared__ Flag::TempStorage flag;
  __shared__ Scan::TempStorage scan;
  __shared__ Count::TempStorage count;
  __shared__ Reduce::TempStorage reduce;
  int keys[4], heads[4];
  for (int j = 0; j < 4; ++j) keys[j] = in[4 * threadIdx.x + j] * 7919 % 251;
  Sort(sort).Sort(keys, [](int a, int b) { return a < b; });
  Flag(flag).FlagHeads(heads, keys, [](int a, int b) { return a != b; });
  Scan(scan).InclusiveSum(heads, heads);
  for (int j = 0; j < 4; ++j) out[4 * threadIdx.x + j] = heads[j];
  int sum = Reduce(reduce).Sum(keys);
  if (threadIdx.x == 0) out[512 + 256] = sum;
  Count(count).Histogram(keys, out + 512);
}
