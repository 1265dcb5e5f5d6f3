// The super-vectoriser's transfers, which pad a short tail with poison.
// mlir-opt --pass-pipeline='builtin.module(func.func(affine-super-vectorize{virtual-vector-size=4 test-fastest-varying=0},convert-affine-for-to-gpu),gpu-kernel-outlining)'
func.func @scale(%a: memref<3x10xf32>, %b: memref<3x10xf32>, %factor: f32) {
  affine.for %i = 0 to 3 {
    affine.for %j = 0 to 10 {
      %x = affine.load %a[%i, %j] : memref<3x10xf32>
      %y = arith.mulf %x, %factor : f32
      affine.store %y, %b[%i, %j] : memref<3x10xf32>
    }
  }
  return
}
