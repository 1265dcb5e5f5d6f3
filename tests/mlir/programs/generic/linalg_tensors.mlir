#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<4x6xbf16, strided<[?, ?], offset: ?>>, memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> memref<6x4xbf16, strided<[?, ?], offset: ?>>, sym_name = "transpose"}> ({
  ^bb0(%arg7: memref<4x6xbf16, strided<[?, ?], offset: ?>>, %arg8: memref<6x4xbf16, strided<[?, ?], offset: ?>>):
    %12 = "arith.constant"() <{value = 0 : index}> : () -> index
    %13 = "arith.constant"() <{value = 1 : index}> : () -> index
    %14 = "arith.constant"() <{value = 6 : index}> : () -> index
    %15 = "arith.constant"() <{value = 4 : index}> : () -> index
    "gpu.launch_func"(%14, %15, %13, %13, %13, %13, %13, %12, %arg7, %arg8) <{kernel = @transpose_kernel::@transpose_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 4, 0>}> : (index, index, index, index, index, index, index, index, memref<4x6xbf16, strided<[?, ?], offset: ?>>, memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> ()
    "gpu.launch_func"(%14, %15, %13, %13, %13, %13, %13, %12, %arg8) <{kernel = @transpose_kernel_0::@transpose_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 3, 0>}> : (index, index, index, index, index, index, index, index, memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> ()
    "func.return"(%arg8) : (memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "transpose_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<4x6xbf16, strided<[?, ?], offset: ?>>, memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg3: index, %arg4: index, %arg5: memref<4x6xbf16, strided<[?, ?], offset: ?>>, %arg6: memref<6x4xbf16, strided<[?, ?], offset: ?>>):
      %7 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %8 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %9 = "affine.apply"(%arg3, %arg4, %7) <{map = #map}> : (index, index, index) -> index
      %10 = "affine.apply"(%arg3, %arg4, %8) <{map = #map}> : (index, index, index) -> index
      %11 = "memref.load"(%arg5, %10, %9) <{nontemporal = false}> : (memref<4x6xbf16, strided<[?, ?], offset: ?>>, index, index) -> bf16
      "memref.store"(%11, %arg6, %9, %10) <{nontemporal = false}> : (bf16, memref<6x4xbf16, strided<[?, ?], offset: ?>>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "transpose_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "transpose_kernel_0"}> ({
    "gpu.func"() <{function_type = (index, index, memref<6x4xbf16, strided<[?, ?], offset: ?>>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<6x4xbf16, strided<[?, ?], offset: ?>>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %2 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %3 = "affine.apply"(%arg0, %arg1, %1) <{map = #map}> : (index, index, index) -> index
      %4 = "memref.load"(%arg2, %2, %3) <{nontemporal = false}> : (memref<6x4xbf16, strided<[?, ?], offset: ?>>, index, index) -> bf16
      %5 = "memref.load"(%arg2, %2, %3) <{nontemporal = false}> : (memref<6x4xbf16, strided<[?, ?], offset: ?>>, index, index) -> bf16
      %6 = "arith.mulf"(%4, %5) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16
      "memref.store"(%6, %arg2, %2, %3) <{nontemporal = false}> : (bf16, memref<6x4xbf16, strided<[?, ?], offset: ?>>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "transpose_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

