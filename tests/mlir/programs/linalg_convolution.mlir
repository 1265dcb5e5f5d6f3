// Tiles that do not divide the output, and so need a condition.
// mlir-opt --convert-linalg-to-parallel-loops --scf-parallel-loop-tiling="parallel-loop-tile-sizes=4,4 no-min-max-bounds=true" --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @convolve(%image: memref<9x11xf32>, %window: memref<3x3xf32>, %out: memref<7x9xf32>) {
  linalg.conv_2d ins(%image, %window : memref<9x11xf32>, memref<3x3xf32>) outs(%out : memref<7x9xf32>)
  return
}
