module attributes {gpu.container_module} {
  func.func @sums(%arg0: memref<64xi32>, %arg1: memref<2xi32>, %arg2: memref<64xi32>) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func  @sums_kernel::@sums_kernel blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)  args(%arg0 : memref<64xi32>, %arg1 : memref<2xi32>, %arg2 : memref<64xi32>)
    return
  }
  gpu.module @sums_kernel {
    gpu.func @sums_kernel(%arg0: memref<64xi32>, %arg1: memref<2xi32>, %arg2: memref<64xi32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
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
      %0 = memref.load %arg0[%thread_id_x] : memref<64xi32>
      %c1_i32 = arith.constant 1 : i32
      %c32_i32 = arith.constant 32 : i32
      %1:2 = scf.while (%arg3 = %c1_i32, %arg4 = %0) : (i32, i32) -> (i32, i32) {
        %4 = arith.cmpi slt, %arg3, %c32_i32 : i32
        scf.condition(%4) %arg3, %arg4 : i32, i32
      } do {
      ^bb0(%arg3: i32, %arg4: i32):
        %shuffleResult, %valid = gpu.shuffle  xor %arg4, %arg3, %c32_i32 : i32
        %4 = arith.addi %arg4, %shuffleResult : i32
        %5 = arith.shli %arg3, %c1_i32 : i32
        scf.yield %5, %4 : i32, i32
      }
      %idx32 = index.constant 32
      %2 = index.divu %thread_id_x, %idx32
      memref.store %1#1, %arg1[%2] : memref<2xi32>
      %3 = gpu.all_reduce  maxsi %0 uniform {
      } : (i32) -> i32
      memref.store %3, %arg2[%thread_id_x] : memref<64xi32>
      gpu.return
    }
  }
}

