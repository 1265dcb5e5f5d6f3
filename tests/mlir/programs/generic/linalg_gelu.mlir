#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<3x5xf64>, memref<5xf64>, memref<3x5xf64>) -> (), sym_name = "gelu"}> ({
  ^bb0(%arg8: memref<3x5xf64>, %arg9: memref<5xf64>, %arg10: memref<3x5xf64>):
    %12 = "arith.constant"() <{value = 0.70710678118654757 : f64}> : () -> f64
    %13 = "arith.constant"() <{value = 1.000000e+00 : f64}> : () -> f64
    %14 = "arith.constant"() <{value = 5.000000e-01 : f64}> : () -> f64
    %15 = "arith.constant"() <{value = 0 : index}> : () -> index
    %16 = "arith.constant"() <{value = 1 : index}> : () -> index
    %17 = "arith.constant"() <{value = 3 : index}> : () -> index
    %18 = "arith.constant"() <{value = 5 : index}> : () -> index
    "gpu.launch_func"(%17, %18, %16, %16, %16, %16, %16, %15, %arg8, %arg9, %12, %13, %14, %arg10) <{kernel = @gelu_kernel::@gelu_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 8, 0>}> : (index, index, index, index, index, index, index, index, memref<3x5xf64>, memref<5xf64>, f64, f64, f64, memref<3x5xf64>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "gelu_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<3x5xf64>, memref<5xf64>, f64, f64, f64, memref<3x5xf64>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<3x5xf64>, %arg3: memref<5xf64>, %arg4: f64, %arg5: f64, %arg6: f64, %arg7: memref<3x5xf64>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %2 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %3 = "affine.apply"(%arg0, %arg1, %1) <{map = #map}> : (index, index, index) -> index
      %4 = "memref.load"(%arg2, %2, %3) <{nontemporal = false}> : (memref<3x5xf64>, index, index) -> f64
      %5 = "memref.load"(%arg3, %3) <{nontemporal = false}> : (memref<5xf64>, index) -> f64
      %6 = "arith.addf"(%4, %5) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
      %7 = "arith.mulf"(%6, %arg4) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
      %8 = "math.erf"(%7) <{fastmath = #arith.fastmath<none>}> : (f64) -> f64
      %9 = "arith.addf"(%8, %arg5) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
      %10 = "arith.mulf"(%6, %9) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
      %11 = "arith.mulf"(%10, %arg6) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
      "memref.store"(%11, %arg7, %2, %3) <{nontemporal = false}> : (f64, memref<3x5xf64>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "gelu_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

