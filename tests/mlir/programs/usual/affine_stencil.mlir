#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<()[s0] -> (s0 + 1)>
module attributes {gpu.container_module} {
  func.func @blur(%arg0: memref<6x7xf32>, %arg1: memref<6x7xf32>) {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c5 = arith.constant 5 : index
    gpu.launch_func  @blur_kernel::@blur_kernel blocks in (%c4, %c1, %c1) threads in (%c5, %c1, %c1)  args(%c1 : index, %c1 : index, %arg0 : memref<6x7xf32>, %arg1 : memref<6x7xf32>)
    return
  }
  gpu.module @blur_kernel {
    gpu.func @blur_kernel(%arg0: index, %arg1: index, %arg2: memref<6x7xf32>, %arg3: memref<6x7xf32>) kernel {
      %c-1 = arith.constant -1 : index
      %c1 = arith.constant 1 : index
      %block_id_x = gpu.block_id  x
      %thread_id_x = gpu.thread_id  x
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map1()[%thread_id_x]
      %2 = arith.addi %0, %c-1 : index
      %3 = memref.load %arg2[%2, %1] : memref<6x7xf32>
      %4 = arith.addi %0, %c1 : index
      %5 = arith.addi %1, %c1 : index
      %6 = memref.load %arg2[%4, %5] : memref<6x7xf32>
      %7 = arith.addf %3, %6 : f32
      memref.store %7, %arg3[%0, %1] : memref<6x7xf32>
      gpu.return
    }
  }
}

