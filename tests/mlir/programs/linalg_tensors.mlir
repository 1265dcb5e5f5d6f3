// Tensors, bufferised to strided memrefs, in bf16.
// mlir-opt --one-shot-bufferize=bufferize-function-boundaries --convert-linalg-to-parallel-loops --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @transpose(%a: tensor<4x6xbf16>, %b: tensor<6x4xbf16>) -> tensor<6x4xbf16> {
  %t = linalg.transpose ins(%a : tensor<4x6xbf16>) outs(%b : tensor<6x4xbf16>) permutation = [1, 0]
  %square = linalg.mul ins(%t, %t : tensor<6x4xbf16>, tensor<6x4xbf16>) outs(%t : tensor<6x4xbf16>) -> tensor<6x4xbf16>
  return %square : tensor<6x4xbf16>
}
