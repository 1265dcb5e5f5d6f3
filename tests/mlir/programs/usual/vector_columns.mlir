#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<(d0, d1) -> (d0)>
module attributes {gpu.container_module} {
  func.func @norms(%arg0: memref<10x3xf32>, %arg1: memref<3xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c10 = arith.constant 10 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @norms_kernel::@norms_kernel blocks in (%c3, %c1, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %arg0 : memref<10x3xf32>, %c10 : index, %c4 : index, %arg1 : memref<3xf32>)
    return
  }
  gpu.module @norms_kernel {
    gpu.func @norms_kernel(%arg0: index, %arg1: index, %arg2: memref<10x3xf32>, %arg3: index, %arg4: index, %arg5: memref<3xf32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %cst = arith.constant dense<0.000000e+00> : vector<4xf32>
      %cst_0 = arith.constant 0.000000e+00 : f32
      %block_id_x = gpu.block_id  x
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = scf.for %arg6 = %arg1 to %arg3 step %arg4 iter_args(%arg7 = %cst) -> (vector<4xf32>) {
        %4 = vector.transfer_read %arg2[%arg6, %0], %cst_0 {permutation_map = #map1} : memref<10x3xf32>, vector<4xf32>
        %5 = vector.fma %4, %4, %arg7 : vector<4xf32>
        scf.yield %5 : vector<4xf32>
      }
      %2 = vector.reduction <add>, %1 : vector<4xf32> into f32
      %3 = math.sqrt %2 : f32
      memref.store %3, %arg5[%0] : memref<3xf32>
      gpu.return
    }
  }
}

