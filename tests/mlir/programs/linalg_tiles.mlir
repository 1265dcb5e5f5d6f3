// Tiled onto blocks and threads by the transform dialect, with subviews of subviews.
// mlir-opt --transform-interpreter --convert-linalg-to-loops --canonicalize --gpu-launch-sink-index-computations --gpu-kernel-outlining
module attributes {transform.with_named_sequence} {
  func.func @matmul(%a: memref<10x6xf32>, %b: memref<6x12xf32>, %c: memref<10x12xf32>) {
    linalg.matmul ins(%a, %b : memref<10x6xf32>, memref<6x12xf32>) outs(%c : memref<10x12xf32>)
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %function = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    %whole = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %blocks = transform.structured.tile_using_forall %whole tile_sizes [4, 8] (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %part, %threads = transform.structured.tile_using_forall %tile num_threads [2, 4] (mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    %mapped = transform.gpu.map_nested_forall_to_threads %launch block_dims = [4, 2, 1] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
