// Tiles through a map whose rows are rounded up to 128 bytes, so that the last ends beyond the
// storage. The map is a parameter, unless the argument says otherwise.
// expect: fits=quiet unused=quiet unused-global=quiet unused-constant=quiet
// expect: load=out-of-bounds store=out-of-bounds reduce=out-of-bounds
// expect: load-global=out-of-bounds store-constant=out-of-bounds
// expect: freed=use-after-free freed-global=use-after-free
// launches: twins=0 unchecked=0
#include <cstdio>
#include <cstring>
#include <cuda.h>

constexpr int WIDTH = 132, STRIDE = 256, COUNT = STRIDE + WIDTH, BOX = 32;
enum Action { LOAD, STORE, REDUCE };

__constant__ CUtensorMap constant_map;

__device__ __forceinline__ void move_tile(const CUtensorMap *map, Action action, int row, int *out) {
  __shared__ alignas(128) int tile[BOX];
  __shared__ alignas(8) unsigned long long barrier;
  unsigned box = __cvta_generic_to_shared(tile), signal = __cvta_generic_to_shared(&barrier);
  for (int i = 0; i < BOX; i++) tile[i] = 5;
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(signal) : "memory");
  if (action == LOAD) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(signal) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {128, %2}], [%3];" ::"r"(box), "l"(map), "r"(row), "r"(signal) : "memory");  // <- culprit
    for (int done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(signal) : "memory");
  } else if (action == STORE) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {128, %1}], [%2];" ::"l"(map), "r"(row), "r"(box) : "memory");  // <- culprit
  } else {
    asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {128, %1}], [%2];" ::"l"(map), "r"(row), "r"(box) : "memory");  // <- culprit
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  *out = tile[0];
}

__global__ void by_parameter(const __grid_constant__ CUtensorMap map, Action action, int row, int *out) {
  move_tile(&map, action, row, out);
}

__global__ void by_global(const CUtensorMap *map, Action action, int row, int *out) {
  move_tile(map, action, row, out);
}

__global__ void by_constant(Action action, int row, int *out) {
  move_tile(&constant_map, action, row, out);
}

int main(int, char **argv) {
  auto has = [&](const char *word) { return strstr(argv[1], word) != nullptr; };
  int *data, *out, first = 0;
  CUtensorMap map, *global_map;
  cudaMalloc(&out, sizeof(int));
  cudaMalloc(&global_map, sizeof map);
  cudaMalloc(&data, COUNT * sizeof(int));  // <- buffer
  cudaMemset(data, 0, COUNT * sizeof(int));

  decltype(&cuTensorMapEncodeTiled) encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault);
  cuuint64_t width = has("fits") || has("freed") ? WIDTH : 160;
  cuuint64_t shape[] = {width, 2}, strides[] = {STRIDE * sizeof(int)};
  cuuint32_t box[] = {BOX, 1}, steps[] = {1, 1};
  if (encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, data, shape, strides, box, steps, {}, {}, {}, {}))
    return puts("the map was refused"), 3;
  cudaMemcpy(global_map, &map, sizeof map, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(constant_map, &map, sizeof map);

  auto launch = [&](Action action) {
    int row = !has("unused");
    if (has("global")) by_global<<<1, 1>>>(global_map, action, row, out);
    else if (has("constant")) by_constant<<<1, 1>>>(action, row, out);
    else by_parameter<<<1, 1>>>(map, action, row, out);
  };
  if (has("freed")) cudaFree(data);
  bool is_clean = has("fits") || has("unused");
  if (is_clean || has("store")) launch(STORE);
  if (is_clean || has("reduce")) launch(REDUCE);
  if (is_clean || has("load") || has("freed")) launch(LOAD);
  cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
  if (first != 10) return printf("the tile starts with %d\n", first), 3;
  puts("ok");
}
