// Loads at shifted indices, from a lower bound that is not 0.
// mlir-opt --affine-parallelize --lower-affine --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @blur(%a: memref<6x7xf32>, %b: memref<6x7xf32>) {
  affine.for %i = 1 to 5 {
    affine.for %j = 1 to 6 {
      %up = affine.load %a[%i - 1, %j] : memref<6x7xf32>
      %down = affine.load %a[%i + 1, %j + 1] : memref<6x7xf32>
      %sum = arith.addf %up, %down : f32
      affine.store %sum, %b[%i, %j] : memref<6x7xf32>
    }
  }
  return
}
