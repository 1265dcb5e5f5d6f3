#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @flatten(%arg0: memref<4x3xf32>, %arg1: memref<12xf32>) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @flatten_kernel::@flatten_kernel blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)  args(%c4 : index, %c0 : index, %arg0 : memref<4x3xf32>, %arg1 : memref<12xf32>)
    return
  }
  gpu.module @flatten_kernel {
    gpu.func @flatten_kernel(%arg0: index, %arg1: index, %arg2: memref<4x3xf32>, %arg3: memref<12xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1:2 = affine.delinearize_index %0 into (4, 3) : index, index
      %2 = vector.load %arg2[%1#0, %1#1] : memref<4x3xf32>, vector<4xf32>
      vector.store %2, %arg3[%0] : memref<12xf32>, vector<4xf32>
      gpu.return
    }
  }
}

