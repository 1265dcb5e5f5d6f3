#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<5x7xf32>, memref<7x6xf32>, memref<5x6xf32>) -> (), sym_name = "matmul"}> ({
  ^bb0(%arg11: memref<5x7xf32>, %arg12: memref<7x6xf32>, %arg13: memref<5x6xf32>):
    %13 = "arith.constant"() <{value = 7 : index}> : () -> index
    %14 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32
    %15 = "arith.constant"() <{value = 0 : index}> : () -> index
    %16 = "arith.constant"() <{value = 1 : index}> : () -> index
    %17 = "arith.constant"() <{value = 5 : index}> : () -> index
    %18 = "arith.constant"() <{value = 6 : index}> : () -> index
    "gpu.launch_func"(%17, %18, %16, %16, %16, %16, %16, %15, %14, %arg13) <{kernel = @matmul_kernel::@matmul_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 4, 0>}> : (index, index, index, index, index, index, index, index, f32, memref<5x6xf32>) -> ()
    "gpu.launch_func"(%17, %18, %16, %16, %16, %16, %16, %15, %arg11, %arg12, %arg13, %13) <{kernel = @matmul_kernel_0::@matmul_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 6, 0>}> : (index, index, index, index, index, index, index, index, memref<5x7xf32>, memref<7x6xf32>, memref<5x6xf32>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "matmul_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, f32, memref<5x6xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg7: index, %arg8: index, %arg9: f32, %arg10: memref<5x6xf32>):
      %9 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %10 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %11 = "affine.apply"(%arg7, %arg8, %9) <{map = #map}> : (index, index, index) -> index
      %12 = "affine.apply"(%arg7, %arg8, %10) <{map = #map}> : (index, index, index) -> index
      "memref.store"(%arg9, %arg10, %11, %12) <{nontemporal = false}> : (f32, memref<5x6xf32>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "matmul_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "matmul_kernel_0"}> ({
    "gpu.func"() <{function_type = (index, index, memref<5x7xf32>, memref<7x6xf32>, memref<5x6xf32>, index) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<5x7xf32>, %arg3: memref<7x6xf32>, %arg4: memref<5x6xf32>, %arg5: index):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %2 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %3 = "affine.apply"(%arg0, %arg1, %1) <{map = #map}> : (index, index, index) -> index
      "scf.for"(%arg1, %arg5, %arg0) ({
      ^bb0(%arg6: index):
        %4 = "memref.load"(%arg2, %2, %arg6) <{nontemporal = false}> : (memref<5x7xf32>, index, index) -> f32
        %5 = "memref.load"(%arg3, %arg6, %3) <{nontemporal = false}> : (memref<7x6xf32>, index, index) -> f32
        %6 = "memref.load"(%arg4, %2, %3) <{nontemporal = false}> : (memref<5x6xf32>, index, index) -> f32
        %7 = "arith.mulf"(%4, %5) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        %8 = "arith.addf"(%6, %7) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        "memref.store"(%8, %arg4, %2, %3) <{nontemporal = false}> : (f32, memref<5x6xf32>, index, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "matmul_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

