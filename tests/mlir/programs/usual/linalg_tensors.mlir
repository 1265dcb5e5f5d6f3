#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  func.func @transpose(%arg0: memref<4x6xbf16, strided<[?, ?], offset: ?>>, %arg1: memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> memref<6x4xbf16, strided<[?, ?], offset: ?>> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c6 = arith.constant 6 : index
    %c4 = arith.constant 4 : index
    gpu.launch_func  @transpose_kernel::@transpose_kernel blocks in (%c6, %c4, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %arg0 : memref<4x6xbf16, strided<[?, ?], offset: ?>>, %arg1 : memref<6x4xbf16, strided<[?, ?], offset: ?>>)
    gpu.launch_func  @transpose_kernel_0::@transpose_kernel blocks in (%c6, %c4, %c1) threads in (%c1, %c1, %c1)  args(%c1 : index, %c0 : index, %arg1 : memref<6x4xbf16, strided<[?, ?], offset: ?>>)
    return %arg1 : memref<6x4xbf16, strided<[?, ?], offset: ?>>
  }
  gpu.module @transpose_kernel {
    gpu.func @transpose_kernel(%arg0: index, %arg1: index, %arg2: memref<4x6xbf16, strided<[?, ?], offset: ?>>, %arg3: memref<6x4xbf16, strided<[?, ?], offset: ?>>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_y]
      %2 = memref.load %arg2[%1, %0] : memref<4x6xbf16, strided<[?, ?], offset: ?>>
      memref.store %2, %arg3[%0, %1] : memref<6x4xbf16, strided<[?, ?], offset: ?>>
      gpu.return
    }
  }
  gpu.module @transpose_kernel_0 {
    gpu.func @transpose_kernel(%arg0: index, %arg1: index, %arg2: memref<6x4xbf16, strided<[?, ?], offset: ?>>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg0, %arg1, %block_id_y]
      %2 = memref.load %arg2[%0, %1] : memref<6x4xbf16, strided<[?, ?], offset: ?>>
      %3 = memref.load %arg2[%0, %1] : memref<6x4xbf16, strided<[?, ?], offset: ?>>
      %4 = arith.mulf %2, %3 : bf16
      memref.store %4, %arg2[%0, %1] : memref<6x4xbf16, strided<[?, ?], offset: ?>>
      gpu.return
    }
  }
}

