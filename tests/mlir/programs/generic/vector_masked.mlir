#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<6xf32>, memref<10xi32>, memref<10xf32>) -> (), sym_name = "pick"}> ({
  ^bb0(%arg6: memref<6xf32>, %arg7: memref<10xi32>, %arg8: memref<10xf32>):
    %9 = "arith.constant"() <{value = 0 : index}> : () -> index
    %10 = "arith.constant"() <{value = 4 : index}> : () -> index
    %11 = "arith.constant"() <{value = 10 : index}> : () -> index
    %12 = "arith.constant"() <{value = 1 : index}> : () -> index
    %13 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%13, %12, %12, %12, %12, %12, %10, %9, %11, %arg7, %arg6, %arg8) <{kernel = @pick_kernel::@pick_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 6, 0>}> : (index, index, index, index, index, index, index, index, index, memref<10xi32>, memref<6xf32>, memref<10xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "pick_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, index, memref<10xi32>, memref<6xf32>, memref<10xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: index, %arg3: memref<10xi32>, %arg4: memref<6xf32>, %arg5: memref<10xf32>):
      %0 = "ub.poison"() <{value = #ub.poison}> : () -> vector<4xf32>
      %1 = "arith.constant"() <{value = dense<1000> : vector<4xi32>}> : () -> vector<4xi32>
      %2 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %3 = "affine.apply"(%arg0, %arg1, %2) <{map = #map}> : (index, index, index) -> index
      %4 = "index.sub"(%arg2, %3) : (index, index) -> index
      %5 = "vector.create_mask"(%4) : (index) -> vector<4xi1>
      %6 = "vector.maskedload"(%arg3, %3, %5, %1) : (memref<10xi32>, index, vector<4xi1>, vector<4xi32>) -> vector<4xi32>
      %7 = "vector.gather"(%arg4, %arg1, %6, %5, %0) : (memref<6xf32>, index, vector<4xi32>, vector<4xi1>, vector<4xf32>) -> vector<4xf32>
      %8 = "math.atan"(%7) <{fastmath = #arith.fastmath<none>}> : (vector<4xf32>) -> vector<4xf32>
      "vector.maskedstore"(%arg5, %3, %5, %8) : (memref<10xf32>, index, vector<4xi1>, vector<4xf32>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "pick_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

