#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @matmul(%arg0: memref<5x7xf32>, %arg1: memref<7x6xf32>, %arg2: memref<5x6xf32>) {
    %c7 = arith.constant 7 : index
    %cst = arith.constant 0.000000e+00 : f32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %c6 = arith.constant 6 : index
    gpu.launch_func  @matmul_kernel::@matmul_kernel blocks in (%c5, %c6, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %cst : f32, %arg2 : memref<5x6xf32>)
    gpu.launch_func  @matmul_kernel_0::@matmul_kernel blocks in (%c5, %c6, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %arg0 : memref<5x7xf32>, %arg1 : memref<7x6xf32>, %arg2 : memref<5x6xf32>, %c7 : index)
    return
  }
  gpu.module @matmul_kernel {
    gpu.func @matmul_kernel(%arg0: index, %arg1: index, %arg2: f32, %arg3: memref<5x6xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_y]
      memref.store %arg2, %arg3[%0, %1] : memref<5x6xf32>
      gpu.return
    }
  }
  gpu.module @matmul_kernel_0 {
    gpu.func @matmul_kernel(%arg0: index, %arg1: index, %arg2: memref<5x7xf32>, %arg3: memref<7x6xf32>, %arg4: memref<5x6xf32>, %arg5: index) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_y]
      scf.for %arg6 = %arg1 to %arg5 step %arg0 {
        %2 = memref.load %arg2[%0, %arg6] : memref<5x7xf32>
        %3 = memref.load %arg3[%arg6, %1] : memref<7x6xf32>
        %4 = memref.load %arg4[%0, %1] : memref<5x6xf32>
        %5 = arith.mulf %2, %3 : f32
        %6 = arith.addf %4, %5 : f32
        memref.store %6, %arg4[%0, %1] : memref<5x6xf32>
      }
      gpu.return
    }
  }
}

