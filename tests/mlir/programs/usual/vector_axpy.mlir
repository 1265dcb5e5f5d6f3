#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @axpy(%arg0: f32, %arg1: memref<16xf32>, %arg2: memref<16xf32>) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c1 = arith.constant 1 : index
    gpu.launch_func  @axpy_kernel::@axpy_kernel blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1)  args(%c4 : index, %c0 : index, %arg0 : f32, %arg1 : memref<16xf32>, %arg2 : memref<16xf32>)
    return
  }
  gpu.module @axpy_kernel {
    gpu.func @axpy_kernel(%arg0: index, %arg1: index, %arg2: f32, %arg3: memref<16xf32>, %arg4: memref<16xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = vector.broadcast %arg2 : f32 to vector<4xf32>
      %2 = vector.load %arg3[%0] : memref<16xf32>, vector<4xf32>
      %3 = vector.load %arg4[%0] : memref<16xf32>, vector<4xf32>
      %4 = vector.fma %1, %2, %3 : vector<4xf32>
      vector.store %4, %arg4[%0] : memref<16xf32>, vector<4xf32>
      gpu.return
    }
  }
}

