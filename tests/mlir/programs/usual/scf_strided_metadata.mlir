#map = affine_map<()[s0, s1] -> (s0 * s1 + 1)>
#map1 = affine_map<()[s0] -> (s0 * 3)>
module attributes {gpu.container_module} {
  func.func @odd_columns(%arg0: memref<4x?xf16>, %arg1: memref<4x3xf16>) {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    gpu.launch_func  @odd_columns_kernel::@odd_columns_kernel blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1)  args(%arg0 : memref<4x?xf16>, %arg1 : memref<4x3xf16>)
    return
  }
  gpu.module @odd_columns_kernel {
    gpu.func @odd_columns_kernel(%arg0: memref<4x?xf16>, %arg1: memref<4x3xf16>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 4, 1, 1>} {
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c0 = arith.constant 0 : index
      %block_id_x = gpu.block_id  x
      %base_buffer, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %arg0 : memref<4x?xf16> -> memref<f16>, index, index, index, index, index
      %0 = affine.apply #map()[%block_id_x, %strides#0]
      %reinterpret_cast = memref.reinterpret_cast %arg0 to offset: [%0], sizes: [3], strides: [2] : memref<4x?xf16> to memref<3xf16, strided<[2], offset: ?>>
      %1 = affine.apply #map1()[%block_id_x]
      %reinterpret_cast_0 = memref.reinterpret_cast %arg1 to offset: [%1], sizes: [3], strides: [1] : memref<4x3xf16> to memref<3xf16, strided<[1], offset: ?>>
      scf.for %arg2 = %c0 to %c3 step %c1 {
        %2 = memref.load %reinterpret_cast[%arg2] : memref<3xf16, strided<[2], offset: ?>>
        memref.store %2, %reinterpret_cast_0[%arg2] : memref<3xf16, strided<[1], offset: ?>>
      }
      gpu.return
    }
  }
}

