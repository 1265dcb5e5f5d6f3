module attributes {gpu.container_module, transform.with_named_sequence} {
  func.func @sums(%arg0: memref<3x8xi32>, %arg1: memref<3xi32>) {
    %0 = ub.poison : i32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @sums_kernel::@sums_kernel blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)  args(%arg0 : memref<3x8xi32>, %arg1 : memref<3xi32>)
    return
  }
  gpu.module @sums_kernel {
    gpu.func @sums_kernel(%arg0: memref<3x8xi32>, %arg1: memref<3xi32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>} {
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
      %0 = ub.poison : i32
      %subview = memref.subview %arg0[%block_id_x, 0] [1, 8] [1, 1] : memref<3x8xi32> to memref<8xi32, strided<[1], offset: ?>>
      %subview_0 = memref.subview %arg1[%block_id_x] [1] [1] : memref<3xi32> to memref<i32, strided<[], offset: ?>>
      %1 = vector.transfer_read %subview[%c0], %0 {in_bounds = [true]} : memref<8xi32, strided<[1], offset: ?>>, vector<8xi32>
      %2 = vector.transfer_read %subview_0[], %0 : memref<i32, strided<[], offset: ?>>, vector<i32>
      %3 = vector.extract %2[] : i32 from vector<i32>
      %4 = vector.multi_reduction <add>, %1, %3 [0] : vector<8xi32> to i32
      %5 = vector.broadcast %4 : i32 to vector<i32>
      vector.transfer_write %5, %subview_0[] : vector<i32>, memref<i32, strided<[], offset: ?>>
      gpu.return
    }
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["linalg.reduce"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    transform.structured.vectorize %0 : !transform.any_op
    transform.yield 
  }
}

