// An inner affine loop that carries a sum.
// mlir-opt --pass-pipeline='builtin.module(func.func(convert-affine-for-to-gpu{gpu-block-dims=1 gpu-thread-dims=0}),gpu-kernel-outlining)'
func.func @matvec(%a: memref<5x?xf32>, %x: memref<?xf32>, %y: memref<5xf32>, %n: index) {
  affine.for %i = 0 to 5 {
    %zero = arith.constant 0.0 : f32
    %sum = affine.for %k = 0 to %n iter_args(%so_far = %zero) -> f32 {
      %p = memref.load %a[%i, %k] : memref<5x?xf32>
      %q = affine.load %x[symbol(%n) - %k - 1] : memref<?xf32>
      %next = math.fma %p, %q, %so_far : f32
      affine.yield %next : f32
    }
    memref.store %sum, %y[%i] : memref<5xf32>
  }
  return
}
