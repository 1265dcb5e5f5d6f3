// Kernels with ops that have no translation, which take the way round. They share a name.
// mlir-opt --gpu-lower-to-nvvm-pipeline="cubin-format=isa kernel-bare-ptr-calling-convention"
module attributes {gpu.container_module} {
  gpu.module @first {
    gpu.func @k(%a: memref<4xf32>) kernel {
      %i = gpu.thread_id x
      %x = memref.load %a[%i] : memref<4xf32>
      %z = complex.create %x, %x : complex<f32>
      %square = complex.mul %z, %z : complex<f32>
      %y = complex.im %square : complex<f32>
      memref.store %y, %a[%i] : memref<4xf32>
      gpu.return
    }
  }
  gpu.module @second {
    gpu.func @k(%a: memref<4xf32>, %x: f32) kernel {
      %i = gpu.thread_id x
      memref.store %x, %a[%i] : memref<4xf32>
      gpu.return
    }
  }
}
