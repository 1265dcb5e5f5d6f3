#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @pick(%arg0: memref<6xf32>, %arg1: memref<10xi32>, %arg2: memref<10xf32>) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c10 = arith.constant 10 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @pick_kernel::@pick_kernel blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)  args(%c4 : index, %c0 : index, %c10 : index, %arg1 : memref<10xi32>, %arg0 : memref<6xf32>, %arg2 : memref<10xf32>)
    return
  }
  gpu.module @pick_kernel {
    gpu.func @pick_kernel(%arg0: index, %arg1: index, %arg2: index, %arg3: memref<10xi32>, %arg4: memref<6xf32>, %arg5: memref<10xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %0 = ub.poison : vector<4xf32>
      %cst = arith.constant dense<1000> : vector<4xi32>
      %block_id_x = gpu.block_id  x
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %2 = index.sub %arg2, %1
      %3 = vector.create_mask %2 : vector<4xi1>
      %4 = vector.maskedload %arg3[%1], %3, %cst : memref<10xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
      %5 = vector.gather %arg4[%arg1] [%4], %3, %0 : memref<6xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
      %6 = math.atan %5 : vector<4xf32>
      vector.maskedstore %arg5[%1], %3, %6 : memref<10xf32>, vector<4xi1>, vector<4xf32>
      gpu.return
    }
  }
}

