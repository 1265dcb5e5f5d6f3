#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 128, ITEMS = 8;

// Sorts each tile of 1,024 keys.
extern "C" __global__ void __launch_bounds__(THREADS)
    cub_sort(const unsigned* in, unsigned* out, int n) {
  using Load = cub::BlockLoad<unsigned, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<unsigned, THREADS, ITEMS>;
  using Store = cub::BlockStore<unsigned, THREADS, ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Store::TempStorage store;
  } storage;
  unsigned keys[ITEMS];
  int first = blockIdx.x * THREADS * ITEMS;
  Load(storage.load).Load(in + first, keys, n - first, ~0u);
  __syncthreads();
  Sort(storage.sort).Sort(keys);
  __syncthreads();
  Store(storage.store).Store(out + first, keys, n - first);
}
