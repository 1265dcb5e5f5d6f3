#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @gelu(%arg0: memref<3x5xf64>, %arg1: memref<5xf64>, %arg2: memref<3x5xf64>) {
    %cst = arith.constant 0.70710678118654757 : f64
    %cst_0 = arith.constant 1.000000e+00 : f64
    %cst_1 = arith.constant 5.000000e-01 : f64
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c5 = arith.constant 5 : index
    gpu.launch_func  @gelu_kernel::@gelu_kernel blocks in (%c3, %c5, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %arg0 : memref<3x5xf64>, %arg1 : memref<5xf64>, %cst : f64, %cst_0 : f64, %cst_1 : f64, %arg2 : memref<3x5xf64>)
    return
  }
  gpu.module @gelu_kernel {
    gpu.func @gelu_kernel(%arg0: index, %arg1: index, %arg2: memref<3x5xf64>, %arg3: memref<5xf64>, %arg4: f64, %arg5: f64, %arg6: f64, %arg7: memref<3x5xf64>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_y]
      %2 = memref.load %arg2[%0, %1] : memref<3x5xf64>
      %3 = memref.load %arg3[%1] : memref<5xf64>
      %4 = arith.addf %2, %3 : f64
      %5 = arith.mulf %4, %arg4 : f64
      %6 = math.erf %5 : f64
      %7 = arith.addf %6, %arg5 : f64
      %8 = arith.mulf %4, %7 : f64
      %9 = arith.mulf %8, %arg6 : f64
      memref.store %9, %arg7[%0, %1] : memref<3x5xf64>
      gpu.return
    }
  }
}

