// Vectorised with masks, for a last tile that is short.
// mlir-opt --transform-interpreter --canonicalize --cse --gpu-launch-sink-index-computations --gpu-kernel-outlining
module attributes {transform.with_named_sequence} {
  func.func @multiply(%a: memref<21xf32>, %b: memref<21xf32>, %c: memref<21xf32>) {
    linalg.mul ins(%a, %b : memref<21xf32>, memref<21xf32>) outs(%c : memref<21xf32>)
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %function = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    %whole = transform.structured.match ops{["linalg.mul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %blocks = transform.structured.tile_using_forall %whole tile_sizes [8] (mapping = [#gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %tile vector_sizes [8] : !transform.any_op
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
