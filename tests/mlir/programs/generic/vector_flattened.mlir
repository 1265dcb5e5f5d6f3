#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<4x3xf32>, memref<12xf32>) -> (), sym_name = "flatten"}> ({
  ^bb0(%arg4: memref<4x3xf32>, %arg5: memref<12xf32>):
    %4 = "arith.constant"() <{value = 0 : index}> : () -> index
    %5 = "arith.constant"() <{value = 4 : index}> : () -> index
    %6 = "arith.constant"() <{value = 1 : index}> : () -> index
    %7 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%7, %6, %6, %6, %6, %6, %5, %4, %arg4, %arg5) <{kernel = @flatten_kernel::@flatten_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 4, 0>}> : (index, index, index, index, index, index, index, index, memref<4x3xf32>, memref<12xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "flatten_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<4x3xf32>, memref<12xf32>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<4x3xf32>, %arg3: memref<12xf32>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %2:2 = "affine.delinearize_index"(%1) <{static_basis = array<i64: 4, 3>}> : (index) -> (index, index)
      %3 = "vector.load"(%arg2, %2#0, %2#1) <{nontemporal = false}> : (memref<4x3xf32>, index, index) -> vector<4xf32>
      "vector.store"(%3, %arg3, %1) : (vector<4xf32>, memref<12xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "flatten_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

