#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<(d0, d1) -> (d0)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<10x3xf32>, memref<3xf32>) -> (), sym_name = "norms"}> ({
  ^bb0(%arg8: memref<10x3xf32>, %arg9: memref<3xf32>):
    %9 = "arith.constant"() <{value = 0 : index}> : () -> index
    %10 = "arith.constant"() <{value = 1 : index}> : () -> index
    %11 = "arith.constant"() <{value = 4 : index}> : () -> index
    %12 = "arith.constant"() <{value = 10 : index}> : () -> index
    %13 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%13, %10, %10, %10, %10, %10, %10, %9, %arg8, %12, %11, %arg9) <{kernel = @norms_kernel::@norms_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 6, 0>}> : (index, index, index, index, index, index, index, index, memref<10x3xf32>, index, index, memref<3xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "norms_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<10x3xf32>, index, index, memref<3xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<10x3xf32>, %arg3: index, %arg4: index, %arg5: memref<3xf32>):
      %0 = "arith.constant"() <{value = dense<0.000000e+00> : vector<4xf32>}> : () -> vector<4xf32>
      %1 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32
      %2 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %3 = "affine.apply"(%arg0, %arg1, %2) <{map = #map}> : (index, index, index) -> index
      %4 = "scf.for"(%arg1, %arg3, %arg4, %0) ({
      ^bb0(%arg6: index, %arg7: vector<4xf32>):
        %7 = "vector.transfer_read"(%arg2, %arg6, %3, %1) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 2, 1, 0>, permutation_map = #map1}> : (memref<10x3xf32>, index, index, f32) -> vector<4xf32>
        %8 = "vector.fma"(%7, %7, %arg7) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
        "scf.yield"(%8) : (vector<4xf32>) -> ()
      }) : (index, index, index, vector<4xf32>) -> vector<4xf32>
      %5 = "vector.reduction"(%4) <{fastmath = #arith.fastmath<none>, kind = #vector.kind<add>}> : (vector<4xf32>) -> f32
      %6 = "math.sqrt"(%5) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
      "memref.store"(%6, %arg5, %3) : (f32, memref<3xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "norms_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

