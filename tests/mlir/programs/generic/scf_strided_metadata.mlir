#map = affine_map<()[s0, s1] -> (s0 * s1 + 1)>
#map1 = affine_map<()[s0] -> (s0 * 3)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<4x?xf16>, memref<4x3xf16>) -> (), sym_name = "odd_columns"}> ({
  ^bb0(%arg3: memref<4x?xf16>, %arg4: memref<4x3xf16>):
    %10 = "arith.constant"() <{value = 1 : index}> : () -> index
    %11 = "arith.constant"() <{value = 4 : index}> : () -> index
    "gpu.launch_func"(%11, %10, %10, %10, %10, %10, %arg3, %arg4) <{kernel = @odd_columns_kernel::@odd_columns_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 2, 0>}> : (index, index, index, index, index, index, memref<4x?xf16>, memref<4x3xf16>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "odd_columns_kernel"}> ({
    "gpu.func"() <{function_type = (memref<4x?xf16>, memref<4x3xf16>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 4, 1, 1>}> ({
    ^bb0(%arg0: memref<4x?xf16>, %arg1: memref<4x3xf16>):
      %0 = "arith.constant"() <{value = 1 : index}> : () -> index
      %1 = "arith.constant"() <{value = 3 : index}> : () -> index
      %2 = "arith.constant"() <{value = 0 : index}> : () -> index
      %3 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %4:6 = "memref.extract_strided_metadata"(%arg0) : (memref<4x?xf16>) -> (memref<f16>, index, index, index, index, index)
      %5 = "affine.apply"(%3, %4#4) <{map = #map}> : (index, index) -> index
      %6 = "memref.reinterpret_cast"(%arg0, %5) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 3>, static_strides = array<i64: 2>}> : (memref<4x?xf16>, index) -> memref<3xf16, strided<[2], offset: ?>>
      %7 = "affine.apply"(%3) <{map = #map1}> : (index) -> index
      %8 = "memref.reinterpret_cast"(%arg1, %7) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 3>, static_strides = array<i64: 1>}> : (memref<4x3xf16>, index) -> memref<3xf16, strided<[1], offset: ?>>
      "scf.for"(%2, %1, %0) ({
      ^bb0(%arg2: index):
        %9 = "memref.load"(%6, %arg2) <{nontemporal = false}> : (memref<3xf16, strided<[2], offset: ?>>, index) -> f16
        "memref.store"(%9, %8, %arg2) <{nontemporal = false}> : (f16, memref<3xf16, strided<[1], offset: ?>>, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "odd_columns_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

