#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (f32, memref<16xf32>, memref<16xf32>) -> (), sym_name = "axpy"}> ({
  ^bb0(%arg5: f32, %arg6: memref<16xf32>, %arg7: memref<16xf32>):
    %6 = "arith.constant"() <{value = 0 : index}> : () -> index
    %7 = "arith.constant"() <{value = 4 : index}> : () -> index
    %8 = "arith.constant"() <{value = 1 : index}> : () -> index
    "gpu.launch_func"(%7, %8, %8, %8, %8, %8, %7, %6, %arg5, %arg6, %arg7) <{kernel = @axpy_kernel::@axpy_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 5, 0>}> : (index, index, index, index, index, index, index, index, f32, memref<16xf32>, memref<16xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "axpy_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, f32, memref<16xf32>, memref<16xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: f32, %arg3: memref<16xf32>, %arg4: memref<16xf32>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %2 = "vector.broadcast"(%arg2) : (f32) -> vector<4xf32>
      %3 = "vector.load"(%arg3, %1) : (memref<16xf32>, index) -> vector<4xf32>
      %4 = "vector.load"(%arg4, %1) : (memref<16xf32>, index) -> vector<4xf32>
      %5 = "vector.fma"(%2, %3, %4) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
      "vector.store"(%5, %arg4, %1) : (vector<4xf32>, memref<16xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "axpy_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

