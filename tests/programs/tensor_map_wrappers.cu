// libcu++'s wrappers copy tiles between maps in a struct. A bug gives one map a row too many.
// expect: clean=quiet source=out-of-bounds target=out-of-bounds
// build: -O2
// build: -G
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda/barrier>

namespace tma = cuda::device::experimental;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int COLUMNS = 32, ROWS = 7, BOX_ROWS = 2;

struct Copy {
  int rows;
  CUtensorMap source, target;
};

extern "C" __global__ void copy_rows(const __grid_constant__ Copy copy) {
  __shared__ alignas(128) int tile[BOX_ROWS][COLUMNS];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Barrier barrier;
  init(&barrier, 1);
  tma::fence_proxy_async_shared_cta();
  for (int row = 0; row < copy.rows; row += BOX_ROWS) {
    tma::cp_async_bulk_tensor_2d_global_to_shared(tile, &copy.source, 0, row, barrier);  // <- culprit
    barrier.wait(cuda::device::barrier_arrive_tx(barrier, 1, sizeof tile));
    tma::cp_async_bulk_tensor_2d_shared_to_global(&copy.target, 0, row, tile);  // <- culprit
    tma::cp_async_bulk_commit_group();
    tma::cp_async_bulk_wait_group_read<0>();
  }
}

static int *make_tensor(CUtensorMap *map, cuuint64_t rows) {
  int *data;
  cudaMalloc(&data, ROWS * COLUMNS * sizeof(int));  // <- buffer
  decltype(&cuTensorMapEncodeTiled) encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault);
  cuuint64_t shape[] = {COLUMNS, rows}, strides[] = {COLUMNS * sizeof(int)};
  cuuint32_t box[] = {COLUMNS, BOX_ROWS}, steps[] = {1, 1};
  encode(map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, data, shape, strides, box, steps, {}, {}, {}, {});
  return data;
}

int main(int, char **argv) {
  Copy copy = {ROWS};
  int *source = make_tensor(&copy.source, ROWS + !strcmp(argv[1], "source"));
  int *target = make_tensor(&copy.target, ROWS + !strcmp(argv[1], "target"));
  int given[ROWS * COLUMNS], copied[ROWS * COLUMNS] = {};
  for (int i = 0; i < ROWS * COLUMNS; i++) given[i] = i + 1;
  cudaMemcpy(source, given, sizeof given, cudaMemcpyHostToDevice);
  copy_rows<<<1, 1>>>(copy);
  cudaMemcpy(copied, target, sizeof copied, cudaMemcpyDeviceToHost);
  if (memcmp(given, copied, sizeof given)) return puts("the copy differs"), 3;
  puts("ok");
}
