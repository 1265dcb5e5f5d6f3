#map = affine_map<()[s0] -> (s0 * 8)>
#map1 = affine_map<()[s0] -> (s0 * -8 + 21, 8)>
module attributes {gpu.container_module, transform.with_named_sequence} {
  func.func @multiply(%arg0: memref<21xf32>, %arg1: memref<21xf32>, %arg2: memref<21xf32>) {
    %0 = ub.poison : f32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @multiply_kernel::@multiply_kernel blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)  args(%arg0 : memref<21xf32>, %arg1 : memref<21xf32>, %arg2 : memref<21xf32>)
    return
  }
  gpu.module @multiply_kernel {
    gpu.func @multiply_kernel(%arg0: memref<21xf32>, %arg1: memref<21xf32>, %arg2: memref<21xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>} {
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
      %0 = ub.poison : f32
      %block_id_x_0 = gpu.block_id  x
      %1 = affine.apply #map()[%block_id_x_0]
      %2 = affine.min #map1()[%block_id_x_0]
      %subview = memref.subview %arg0[%1] [%2] [1] : memref<21xf32> to memref<?xf32, strided<[1], offset: ?>>
      %subview_1 = memref.subview %arg1[%1] [%2] [1] : memref<21xf32> to memref<?xf32, strided<[1], offset: ?>>
      %subview_2 = memref.subview %arg2[%1] [%2] [1] : memref<21xf32> to memref<?xf32, strided<[1], offset: ?>>
      %3 = vector.create_mask %2 : vector<8xi1>
      %4 = vector.mask %3 { vector.transfer_read %subview[%c0], %0 {in_bounds = [true]} : memref<?xf32, strided<[1], offset: ?>>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
      %5 = vector.mask %3 { vector.transfer_read %subview_1[%c0], %0 {in_bounds = [true]} : memref<?xf32, strided<[1], offset: ?>>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
      %6 = arith.mulf %4, %5 : vector<8xf32>
      vector.mask %3 { vector.transfer_write %6, %subview_2[%c0] {in_bounds = [true]} : vector<8xf32>, memref<?xf32, strided<[1], offset: ?>> } : vector<8xi1>
      gpu.return
    }
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["func.func"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match ops{["linalg.mul"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %tiled_op, %forall_op = transform.structured.tile_using_forall %1 tile_sizes [8](mapping = [#gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %tiled_op vector_sizes [8] : !transform.any_op
    %2 = transform.gpu.map_forall_to_blocks %0 generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield 
  }
}

