#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<()[s0] -> (s0 + 1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<6x7xf32>, memref<6x7xf32>) -> (), sym_name = "blur"}> ({
  ^bb0(%arg4: memref<6x7xf32>, %arg5: memref<6x7xf32>):
    %12 = "arith.constant"() <{value = 1 : index}> : () -> index
    %13 = "arith.constant"() <{value = 4 : index}> : () -> index
    %14 = "arith.constant"() <{value = 5 : index}> : () -> index
    "gpu.launch_func"(%13, %12, %12, %14, %12, %12, %12, %12, %arg4, %arg5) <{kernel = @blur_kernel::@blur_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 4, 0>}> : (index, index, index, index, index, index, index, index, memref<6x7xf32>, memref<6x7xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "blur_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<6x7xf32>, memref<6x7xf32>) -> ()}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<6x7xf32>, %arg3: memref<6x7xf32>):
      %0 = "arith.constant"() <{value = -1 : index}> : () -> index
      %1 = "arith.constant"() <{value = 1 : index}> : () -> index
      %2 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %3 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %4 = "affine.apply"(%arg0, %arg1, %2) <{map = #map}> : (index, index, index) -> index
      %5 = "affine.apply"(%3) <{map = #map1}> : (index) -> index
      %6 = "arith.addi"(%4, %0) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %7 = "memref.load"(%arg2, %6, %5) <{nontemporal = false}> : (memref<6x7xf32>, index, index) -> f32
      %8 = "arith.addi"(%4, %1) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %9 = "arith.addi"(%5, %1) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %10 = "memref.load"(%arg2, %8, %9) <{nontemporal = false}> : (memref<6x7xf32>, index, index) -> f32
      %11 = "arith.addf"(%7, %10) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "memref.store"(%11, %arg3, %4, %5) <{nontemporal = false}> : (f32, memref<6x7xf32>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "blur_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

