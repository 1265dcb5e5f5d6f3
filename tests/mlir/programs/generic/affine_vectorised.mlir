#map = affine_map<(d0, d1) -> (d1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<3x10xf32>, memref<3x10xf32>, f32) -> (), sym_name = "scale"}> ({
  ^bb0(%arg6: memref<3x10xf32>, %arg7: memref<3x10xf32>, %arg8: f32):
    %18 = "vector.broadcast"(%arg8) : (f32) -> vector<4xf32>
    %19 = "arith.constant"() <{value = 0 : index}> : () -> index
    %20 = "arith.constant"() <{value = 3 : index}> : () -> index
    %21 = "arith.subi"(%20, %19) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %22 = "arith.constant"() <{value = 1 : index}> : () -> index
    %23 = "arith.constant"() <{value = 0 : index}> : () -> index
    %24 = "arith.constant"() <{value = 10 : index}> : () -> index
    %25 = "arith.subi"(%24, %23) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %26 = "arith.constant"() <{value = 4 : index}> : () -> index
    %27 = "arith.ceildivsi"(%25, %26) : (index, index) -> index
    %28 = "arith.constant"() <{value = 1 : index}> : () -> index
    "gpu.launch_func"(%21, %28, %28, %27, %28, %28, %19, %26, %23, %arg6, %18, %arg7) <{kernel = @scale_kernel::@scale_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 6, 0>}> : (index, index, index, index, index, index, index, index, index, memref<3x10xf32>, vector<4xf32>, memref<3x10xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "scale_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, index, memref<3x10xf32>, vector<4xf32>, memref<3x10xf32>) -> ()}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: index, %arg3: memref<3x10xf32>, %arg4: vector<4xf32>, %arg5: memref<3x10xf32>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %2 = "gpu.block_id"() <{dimension = #gpu<dim z>}> : () -> index
      %3 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %4 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %5 = "gpu.thread_id"() <{dimension = #gpu<dim z>}> : () -> index
      %6 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %7 = "gpu.grid_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %8 = "gpu.grid_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %9 = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %10 = "gpu.block_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %11 = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %12 = "arith.addi"(%arg0, %0) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %13 = "arith.muli"(%arg1, %3) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %14 = "arith.addi"(%arg2, %13) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %15 = "ub.poison"() <{value = #ub.poison}> : () -> f32
      %16 = "vector.transfer_read"(%arg3, %12, %14, %15) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 2, 1, 0>, permutation_map = #map}> : (memref<3x10xf32>, index, index, f32) -> vector<4xf32>
      %17 = "arith.mulf"(%16, %arg4) <{fastmath = #arith.fastmath<none>}> : (vector<4xf32>, vector<4xf32>) -> vector<4xf32>
      "vector.transfer_write"(%17, %arg5, %12, %14) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 1, 2, 0>, permutation_map = #map}> : (vector<4xf32>, memref<3x10xf32>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "scale_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

