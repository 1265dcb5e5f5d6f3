#map = affine_map<()[s0] -> (s0 * 2)>
#map1 = affine_map<()[s0] -> (s0 * -2 + 5, 2)>
#map2 = affine_map<()[s0] -> (s0 * -2 + 3, 2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {gpu.container_module, transform.with_named_sequence} {
  func.func @matmul(%arg0: memref<5x2xf32>, %arg1: memref<2x3xf32>, %arg2: memref<5x3xf32>) {
    %0 = ub.poison : f32
    %c2 = arith.constant 2 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @matmul_kernel::@matmul_kernel blocks in (%c2, %c3, %c1) threads in (%c1, %c1, %c1)  args(%arg0 : memref<5x2xf32>, %arg1 : memref<2x3xf32>, %arg2 : memref<5x3xf32>)
    return
  }
  gpu.module @matmul_kernel {
    gpu.func @matmul_kernel(%arg0: memref<5x2xf32>, %arg1: memref<2x3xf32>, %arg2: memref<5x3xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 2, 3, 1>} {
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
      %c2 = arith.constant 2 : index
      %c0 = arith.constant 0 : index
      %0 = ub.poison : f32
      %c1 = arith.constant 1 : index
      %alloca = memref.alloca() : memref<vector<2x2xf32>>
      %alloca_0 = memref.alloca() : memref<vector<2x2xi1>>
      %alloca_1 = memref.alloca() : memref<vector<2x2xf32>>
      %alloca_2 = memref.alloca() : memref<vector<2x2xi1>>
      %alloca_3 = memref.alloca() : memref<vector<2x2xf32>>
      %alloca_4 = memref.alloca() : memref<vector<2x2xi1>>
      %alloca_5 = memref.alloca() : memref<vector<2x2xf32>>
      %alloca_6 = memref.alloca() : memref<vector<2x2xi1>>
      %block_id_x_7 = gpu.block_id  x
      %block_id_y_8 = gpu.block_id  y
      %1 = affine.apply #map()[%block_id_y_8]
      %2 = affine.apply #map()[%block_id_x_7]
      %3 = affine.min #map1()[%block_id_y_8]
      %4 = affine.min #map2()[%block_id_x_7]
      %subview = memref.subview %arg0[%1, 0] [%3, 2] [1, 1] : memref<5x2xf32> to memref<?x2xf32, strided<[2, 1], offset: ?>>
      %subview_9 = memref.subview %arg1[0, %2] [2, %4] [1, 1] : memref<2x3xf32> to memref<2x?xf32, strided<[3, 1], offset: ?>>
      %subview_10 = memref.subview %arg2[%1, %2] [%3, %4] [1, 1] : memref<5x3xf32> to memref<?x?xf32, strided<[3, 1], offset: ?>>
      %5 = vector.create_mask %3, %c2 : vector<2x2xi1>
      memref.store %5, %alloca_0[] : memref<vector<2x2xi1>>
      %6 = vector.type_cast %alloca : memref<vector<2x2xf32>> to memref<2xvector<2xf32>>
      %7 = vector.type_cast %alloca_0 : memref<vector<2x2xi1>> to memref<2xvector<2xi1>>
      scf.for %arg3 = %c0 to %c2 step %c1 {
        %21 = memref.load %7[%arg3] : memref<2xvector<2xi1>>
        %22 = vector.transfer_read %subview[%arg3, %c0], %0, %21 {in_bounds = [true]} : memref<?x2xf32, strided<[2, 1], offset: ?>>, vector<2xf32>
        memref.store %22, %6[%arg3] : memref<2xvector<2xf32>>
      }
      %8 = memref.load %alloca[] : memref<vector<2x2xf32>>
      %9 = vector.create_mask %c2, %4 : vector<2x2xi1>
      memref.store %9, %alloca_2[] : memref<vector<2x2xi1>>
      %10 = vector.type_cast %alloca_1 : memref<vector<2x2xf32>> to memref<2xvector<2xf32>>
      %11 = vector.type_cast %alloca_2 : memref<vector<2x2xi1>> to memref<2xvector<2xi1>>
      scf.for %arg3 = %c0 to %c2 step %c1 {
        %21 = memref.load %11[%arg3] : memref<2xvector<2xi1>>
        %22 = vector.transfer_read %subview_9[%arg3, %c0], %0, %21 {in_bounds = [true]} : memref<2x?xf32, strided<[3, 1], offset: ?>>, vector<2xf32>
        memref.store %22, %10[%arg3] : memref<2xvector<2xf32>>
      }
      %12 = memref.load %alloca_1[] : memref<vector<2x2xf32>>
      %13 = vector.create_mask %3, %4 : vector<2x2xi1>
      memref.store %13, %alloca_4[] : memref<vector<2x2xi1>>
      %14 = vector.type_cast %alloca_3 : memref<vector<2x2xf32>> to memref<2xvector<2xf32>>
      %15 = vector.type_cast %alloca_4 : memref<vector<2x2xi1>> to memref<2xvector<2xi1>>
      scf.for %arg3 = %c0 to %c2 step %c1 {
        %21 = memref.load %15[%arg3] : memref<2xvector<2xi1>>
        %22 = vector.transfer_read %subview_10[%arg3, %c0], %0, %21 {in_bounds = [true]} : memref<?x?xf32, strided<[3, 1], offset: ?>>, vector<2xf32>
        memref.store %22, %14[%arg3] : memref<2xvector<2xf32>>
      }
      %16 = memref.load %alloca_3[] : memref<vector<2x2xf32>>
      %17 = vector.create_mask %3, %4, %c2 : vector<2x2x2xi1>
      %18 = vector.mask %17 { vector.contract {indexing_maps = [#map3, #map4, #map5], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %8, %12, %16 : vector<2x2xf32>, vector<2x2xf32> into vector<2x2xf32> } : vector<2x2x2xi1> -> vector<2x2xf32>
      memref.store %13, %alloca_6[] : memref<vector<2x2xi1>>
      memref.store %18, %alloca_5[] : memref<vector<2x2xf32>>
      %19 = vector.type_cast %alloca_5 : memref<vector<2x2xf32>> to memref<2xvector<2xf32>>
      %20 = vector.type_cast %alloca_6 : memref<vector<2x2xi1>> to memref<2xvector<2xi1>>
      scf.for %arg3 = %c0 to %c2 step %c1 {
        %21 = memref.load %19[%arg3] : memref<2xvector<2xf32>>
        %22 = memref.load %20[%arg3] : memref<2xvector<2xi1>>
        vector.transfer_write %21, %subview_10[%arg3, %c0], %22 {in_bounds = [true]} : vector<2xf32>, memref<?x?xf32, strided<[3, 1], offset: ?>>
      }
      gpu.return
    }
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["func.func"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match ops{["linalg.matmul"]} in %arg0 : (!transform.any_op) -> !transform.any_op
    %tiled_op, %forall_op = transform.structured.tile_using_forall %1 tile_sizes [2, 2](mapping = [#gpu.block<y>, #gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %tiled_op vector_sizes [2, 2, 2] : !transform.any_op
    transform.apply_patterns to %0 {
      transform.apply_patterns.vector.reduction_to_contract
      transform.apply_patterns.vector.transfer_permutation_patterns
      transform.apply_patterns.vector.lower_masked_transfers
    } : !transform.any_op
    %2 = transform.gpu.map_forall_to_blocks %0 generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    transform.yield 
  }
}

