module attributes {gpu.container_module} {
  func.func @scale(%arg0: memref<3x10xf32>, %arg1: memref<3x10xf32>, %arg2: f32) {
    %0 = vector.broadcast %arg2 : f32 to vector<4xf32>
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %1 = arith.subi %c3, %c0 : index
    %c1 = arith.constant 1 : index
    %c0_0 = arith.constant 0 : index
    %c10 = arith.constant 10 : index
    %2 = arith.subi %c10, %c0_0 : index
    %c4 = arith.constant 4 : index
    %3 = arith.ceildivsi %2, %c4 : index
    %c1_1 = arith.constant 1 : index
    gpu.launch_func  @scale_kernel::@scale_kernel blocks in (%1, %c1_1, %c1_1) threads in (%3, %c1_1, %c1_1)  args(%c0 : index, %c4 : index, %c0_0 : index, %arg0 : memref<3x10xf32>, %0 : vector<4xf32>, %arg1 : memref<3x10xf32>)
    return
  }
  gpu.module @scale_kernel {
    gpu.func @scale_kernel(%arg0: index, %arg1: index, %arg2: index, %arg3: memref<3x10xf32>, %arg4: vector<4xf32>, %arg5: memref<3x10xf32>) kernel {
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
      %1 = arith.muli %arg1, %thread_id_x : index
      %2 = arith.addi %arg2, %1 : index
      %3 = ub.poison : f32
      %4 = vector.transfer_read %arg3[%0, %2], %3 : memref<3x10xf32>, vector<4xf32>
      %5 = arith.mulf %4, %arg4 : vector<4xf32>
      vector.transfer_write %5, %arg5[%0, %2] : vector<4xf32>, memref<3x10xf32>
      gpu.return
    }
  }
}

