module attributes {gpu.container_module} {
  func.func @matvec(%arg0: memref<5x?xf32>, %arg1: memref<?xf32>, %arg2: memref<5xf32>, %arg3: index) {
    %c0 = arith.constant 0 : index
    %c5 = arith.constant 5 : index
    %0 = arith.subi %c5, %c0 : index
    %c1 = arith.constant 1 : index
    %c1_0 = arith.constant 1 : index
    gpu.launch_func  @matvec_kernel::@matvec_kernel blocks in (%0, %c1_0, %c1_0) threads in (%c1_0, %c1_0, %c1_0)  args(%c0 : index, %arg0 : memref<5x?xf32>, %arg1 : memref<?xf32>, %arg3 : index, %arg2 : memref<5xf32>)
    return
  }
  gpu.module @matvec_kernel {
    gpu.func @matvec_kernel(%arg0: index, %arg1: memref<5x?xf32>, %arg2: memref<?xf32>, %arg3: index, %arg4: memref<5xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %block_id_z = gpu.block_id  z
      %thread_id_x = gpu.thread_id  x
      %thread_id_y = gpu.thread_id  y
      %thread_id_z = gpu.thread_id  z
      %grid_dim_x = gpu.grid_dim  x
      %grid_dim_y = gpu.grid_dim  y
      %grid_dim_z = gpu.grid_dim  z
      %block_dim_x = gpu.block_dim  x
      %block_dim_y = gpu.block_dim  y
      %block_dim_z = gpu.block_dim  z
      %0 = arith.addi %arg0, %block_id_x : index
      %cst = arith.constant 0.000000e+00 : f32
      %1 = affine.for %arg5 = 0 to %arg3 iter_args(%arg6 = %cst) -> (f32) {
        %2 = memref.load %arg1[%0, %arg5] : memref<5x?xf32>
        %3 = affine.load %arg2[-%arg5 + symbol(%arg3) - 1] : memref<?xf32>
        %4 = math.fma %2, %3, %arg6 : f32
        affine.yield %4 : f32
      }
      memref.store %1, %arg4[%0] : memref<5xf32>
      gpu.return
    }
  }
}

