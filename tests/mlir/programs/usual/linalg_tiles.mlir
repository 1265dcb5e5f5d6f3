#map = affine_map<()[s0] -> (s0 * 4)>
#map1 = affine_map<()[s0] -> (s0 * 8)>
#map2 = affine_map<()[s0] -> (s0 * -4 + 10, 4)>
#map3 = affine_map<()[s0] -> (s0 * -8 + 12, 8)>
#map4 = affine_map<()[s0, s1] -> (s0 - s1 * (s0 ceildiv 2), s0 ceildiv 2)>
#map5 = affine_map<()[s0] -> (0, s0)>
#map6 = affine_map<()[s0, s1] -> (s0 - s1 * (s0 ceildiv 4), s0 ceildiv 4)>
#map7 = affine_map<()[s0, s1] -> (s1 * (s0 ceildiv 2))>
#map8 = affine_map<()[s0, s1] -> (s1 * (s0 ceildiv 4))>
module attributes {gpu.container_module, transform.with_named_sequence} {
  func.func @matmul(%arg0: memref<10x6xf32>, %arg1: memref<6x12xf32>, %arg2: memref<10x12xf32>) {
    %c6 = arith.constant 6 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @matmul_kernel::@matmul_kernel blocks in (%c2, %c3, %c1) threads in (%c4, %c2, %c1)  args(%arg0 : memref<10x6xf32>, %arg1 : memref<6x12xf32>, %arg2 : memref<10x12xf32>)
    return
  }
  gpu.module @matmul_kernel {
    gpu.func @matmul_kernel(%arg0: memref<10x6xf32>, %arg1: memref<6x12xf32>, %arg2: memref<10x12xf32>) kernel attributes {known_block_size = array<i32: 4, 2, 1>, known_grid_size = array<i32: 2, 3, 1>} {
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
      %c6 = arith.constant 6 : index
      %c1 = arith.constant 1 : index
      %block_id_x_0 = gpu.block_id  x
      %block_id_y_1 = gpu.block_id  y
      %0 = affine.apply #map()[%block_id_y_1]
      %1 = affine.apply #map1()[%block_id_x_0]
      %2 = affine.min #map2()[%block_id_y_1]
      %3 = affine.min #map3()[%block_id_x_0]
      %subview = memref.subview %arg0[%0, 0] [%2, 6] [1, 1] : memref<10x6xf32> to memref<?x6xf32, strided<[6, 1], offset: ?>>
      %subview_2 = memref.subview %arg1[0, %1] [6, %3] [1, 1] : memref<6x12xf32> to memref<6x?xf32, strided<[12, 1], offset: ?>>
      %subview_3 = memref.subview %arg2[%0, %1] [%2, %3] [1, 1] : memref<10x12xf32> to memref<?x?xf32, strided<[12, 1], offset: ?>>
      %thread_id_x_4 = gpu.thread_id  x
      %thread_id_y_5 = gpu.thread_id  y
      %4 = affine.min #map4()[%2, %thread_id_y_5]
      %5 = affine.max #map5()[%4]
      %6 = affine.min #map6()[%3, %thread_id_x_4]
      %7 = affine.max #map5()[%6]
      %8 = affine.apply #map7()[%2, %thread_id_y_5]
      %9 = affine.apply #map8()[%3, %thread_id_x_4]
      %10 = affine.apply #map7()[%2, %thread_id_y_5]
      %11 = affine.apply #map8()[%3, %thread_id_x_4]
      %subview_6 = memref.subview %subview[%8, 0] [%5, 6] [1, 1] : memref<?x6xf32, strided<[6, 1], offset: ?>> to memref<?x6xf32, strided<[6, 1], offset: ?>>
      %subview_7 = memref.subview %subview_2[0, %9] [6, %7] [1, 1] : memref<6x?xf32, strided<[12, 1], offset: ?>> to memref<6x?xf32, strided<[12, 1], offset: ?>>
      %subview_8 = memref.subview %subview_3[%10, %11] [%5, %7] [1, 1] : memref<?x?xf32, strided<[12, 1], offset: ?>> to memref<?x?xf32, strided<[12, 1], offset: ?>>
      scf.for %arg3 = %c0 to %5 step %c1 {
        scf.for %arg4 = %c0 to %7 step %c1 {
          scf.for %arg5 = %c0 to %c6 step %c1 {
            %12 = memref.load %subview_6[%arg3, %arg5] : memref<?x6xf32, strided<[6, 1], offset: ?>>
            %13 = memref.load %subview_7[%arg5, %arg4] : memref<6x?xf32, strided<[12, 1], offset: ?>>
            %14 = memref.load %subview_8[%arg3, %arg4] : memref<?x?xf32, strided<[12, 1], offset: ?>>
            %15 = arith.mulf %12, %13 : f32
            %16 = arith.addf %14, %15 : f32
            memref.store %16, %subview_8[%arg3, %arg4] : memref<?x?xf32, strided<[12, 1], offset: ?>>
          }
        }
      }
      gpu.barrier
      gpu.return
    }
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["func.func"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match ops{["linalg.matmul"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %tiled_op, %forall_op = transform.structured.tile_using_forall %1 tile_sizes [4, 8](mapping = [#gpu.block<y>, #gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_op_0, %forall_op_1 = transform.structured.tile_using_forall %tiled_op num_threads [2, 4](mapping = [#gpu.thread<y>, #gpu.thread<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %2 = transform.gpu.map_forall_to_blocks %0 generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    %3 = transform.gpu.map_nested_forall_to_threads %2 block_dims = [4, 2, 1] : (!transform.any_op) -> !transform.any_op
    transform.yield 
  }
}

