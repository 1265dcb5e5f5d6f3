#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<() -> ()>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<3x8xi32>, memref<3xi32>) -> (), sym_name = "sums"}> ({
  ^bb0(%arg3: memref<3x8xi32>, %arg4: memref<3xi32>):
    %22 = "ub.poison"() <{value = #ub.poison}> : () -> i32
    %23 = "arith.constant"() <{value = 0 : index}> : () -> index
    %24 = "arith.constant"() <{value = 1 : index}> : () -> index
    %25 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%25, %24, %24, %24, %24, %24, %arg3, %arg4) <{kernel = @sums_kernel::@sums_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 2, 0>}> : (index, index, index, index, index, index, memref<3x8xi32>, memref<3xi32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "sums_kernel"}> ({
    "gpu.func"() <{function_type = (memref<3x8xi32>, memref<3xi32>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>}> ({
    ^bb0(%arg1: memref<3x8xi32>, %arg2: memref<3xi32>):
      %1 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %2 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %3 = "gpu.block_id"() <{dimension = #gpu<dim z>}> : () -> index
      %4 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %5 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %6 = "gpu.thread_id"() <{dimension = #gpu<dim z>}> : () -> index
      %7 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %8 = "gpu.grid_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %9 = "gpu.grid_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %10 = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %11 = "gpu.block_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %12 = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %13 = "arith.constant"() <{value = 0 : index}> : () -> index
      %14 = "ub.poison"() <{value = #ub.poison}> : () -> i32
      %15 = "memref.subview"(%arg1, %1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: -9223372036854775808, 0>, static_sizes = array<i64: 1, 8>, static_strides = array<i64: 1, 1>}> : (memref<3x8xi32>, index) -> memref<8xi32, strided<[1], offset: ?>>
      %16 = "memref.subview"(%arg2, %1) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 1>, static_strides = array<i64: 1>}> : (memref<3xi32>, index) -> memref<i32, strided<[], offset: ?>>
      %17 = "vector.transfer_read"(%15, %13, %14) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 1, 1, 0>, permutation_map = #map}> : (memref<8xi32, strided<[1], offset: ?>>, index, i32) -> vector<8xi32>
      %18 = "vector.transfer_read"(%16, %14) <{in_bounds = [], operandSegmentSizes = array<i32: 1, 0, 1, 0>, permutation_map = #map1}> : (memref<i32, strided<[], offset: ?>>, i32) -> vector<i32>
      %19 = "vector.extract"(%18) <{static_position = array<i64>}> : (vector<i32>) -> i32
      %20 = "vector.multi_reduction"(%17, %19) <{kind = #vector.kind<add>, reduction_dims = array<i64: 0>}> : (vector<8xi32>, i32) -> i32
      %21 = "vector.broadcast"(%20) : (i32) -> vector<i32>
      "vector.transfer_write"(%21, %16) <{in_bounds = [], operandSegmentSizes = array<i32: 1, 1, 0, 0>, permutation_map = #map1}> : (vector<i32>, memref<i32, strided<[], offset: ?>>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "sums_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "transform.named_sequence"() <{arg_attrs = [{transform.readonly}], function_type = (!transform.any_op) -> (), sym_name = "__transform_main"}> ({
  ^bb0(%arg0: !transform.any_op):
    %0 = "transform.structured.match"(%arg0) <{ops = ["linalg.reduce"]}> : (!transform.any_op) -> !transform.any_op
    "transform.structured.vectorize"(%0) : (!transform.any_op) -> ()
    "transform.yield"() : () -> ()
  }) : () -> ()
}) {gpu.container_module, transform.with_named_sequence} : () -> ()

