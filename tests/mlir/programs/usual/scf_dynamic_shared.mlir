module attributes {gpu.container_module} {
  func.func @reverse(%arg0: memref<8xf32>, %arg1: memref<8xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c7 = arith.constant 7 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %c64_i32 = arith.constant 64 : i32
    gpu.launch_func  @reverse_kernel::@reverse_kernel blocks in (%c1, %c1, %c1) threads in (%c8, %c1, %c1)  dynamic_shared_memory_size %c64_i32 args(%arg0 : memref<8xf32>, %arg1 : memref<8xf32>)
    return
  }
  gpu.module @reverse_kernel {
    gpu.func @reverse_kernel(%arg0: memref<8xf32>, %arg1: memref<8xf32>) kernel attributes {known_block_size = array<i32: 8, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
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
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %c7 = arith.constant 7 : index
      %0 = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
      %view = memref.view %0[%c0][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<8xf32, #gpu.address_space<workgroup>>
      %view_0 = memref.view %0[%c32][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<8xf32, #gpu.address_space<workgroup>>
      %1 = memref.load %arg0[%thread_id_x] : memref<8xf32>
      %2 = arith.mulf %1, %1 : f32
      memref.store %1, %view[%thread_id_x] : memref<8xf32, #gpu.address_space<workgroup>>
      memref.store %2, %view_0[%thread_id_x] : memref<8xf32, #gpu.address_space<workgroup>>
      gpu.barrier
      %3 = arith.subi %c7, %thread_id_x : index
      %4 = memref.load %view[%3] : memref<8xf32, #gpu.address_space<workgroup>>
      %5 = memref.load %view_0[%thread_id_x] : memref<8xf32, #gpu.address_space<workgroup>>
      %6 = arith.addf %4, %5 : f32
      memref.store %6, %arg1[%thread_id_x] : memref<8xf32>
      gpu.return
    }
  }
}

