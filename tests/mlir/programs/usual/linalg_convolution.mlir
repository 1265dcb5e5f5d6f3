#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<(d0)[s0] -> (d0 + s0)>
module attributes {gpu.container_module} {
  func.func @convolve(%arg0: memref<9x11xf32>, %arg1: memref<3x3xf32>, %arg2: memref<7x9xf32>) {
    %c0 = arith.constant 0 : index
    %c7 = arith.constant 7 : index
    %c1 = arith.constant 1 : index
    %c9 = arith.constant 9 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c2 = arith.constant 2 : index
    gpu.launch_func  @convolve_kernel::@convolve_kernel blocks in (%c2, %c3, %c1) threads in (%c4, %c4, %c1)  args(%c4 : index, %c0 : index, %c4 : index, %c1 : index, %c0 : index, %c7 : index, %c9 : index, %arg0 : memref<9x11xf32>, %arg1 : memref<3x3xf32>, %arg2 : memref<7x9xf32>, %c3 : index)
    return
  }
  gpu.module @convolve_kernel {
    gpu.func @convolve_kernel(%arg0: index, %arg1: index, %arg2: index, %arg3: index, %arg4: index, %arg5: index, %arg6: index, %arg7: memref<9x11xf32>, %arg8: memref<3x3xf32>, %arg9: memref<7x9xf32>, %arg10: index) kernel {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %thread_id_x = gpu.thread_id  x
      %thread_id_y = gpu.thread_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg2, %arg1, %block_id_y]
      %2 = affine.apply #map()[%arg3, %arg4, %thread_id_x]
      %3 = affine.apply #map()[%arg3, %arg4, %thread_id_y]
      %4 = arith.addi %2, %0 : index
      %5 = arith.addi %3, %1 : index
      %6 = arith.muli %2, %arg3 : index
      %7 = arith.addi %6, %0 : index
      %8 = arith.cmpi ult, %7, %arg5 : index
      %9 = arith.muli %3, %arg3 : index
      %10 = arith.addi %9, %1 : index
      %11 = arith.cmpi ult, %10, %arg6 : index
      %12 = arith.andi %8, %11 : i1
      scf.if %12 {
        scf.for %arg11 = %arg1 to %arg10 step %arg3 {
          scf.for %arg12 = %arg1 to %arg10 step %arg3 {
            %13 = affine.apply #map1(%arg11)[%4]
            %14 = affine.apply #map1(%arg12)[%5]
            %15 = memref.load %arg7[%13, %14] : memref<9x11xf32>
            %16 = memref.load %arg8[%arg11, %arg12] : memref<3x3xf32>
            %17 = memref.load %arg9[%4, %5] : memref<7x9xf32>
            %18 = arith.mulf %15, %16 : f32
            %19 = arith.addf %17, %18 : f32
            memref.store %19, %arg9[%4, %5] : memref<7x9xf32>
          }
        }
      }
      gpu.return
    }
  }
}

