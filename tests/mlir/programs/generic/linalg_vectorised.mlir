#map = affine_map<()[s0] -> (s0 * 8)>
#map1 = affine_map<()[s0] -> (s0 * -8 + 21, 8)>
#map2 = affine_map<(d0) -> (d0)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<21xf32>, memref<21xf32>, memref<21xf32>) -> (), sym_name = "multiply"}> ({
  ^bb0(%arg4: memref<21xf32>, %arg5: memref<21xf32>, %arg6: memref<21xf32>):
    %30 = "ub.poison"() <{value = #ub.poison}> : () -> f32
    %31 = "arith.constant"() <{value = 0 : index}> : () -> index
    %32 = "arith.constant"() <{value = 1 : index}> : () -> index
    %33 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%33, %32, %32, %32, %32, %32, %arg4, %arg5, %arg6) <{kernel = @multiply_kernel::@multiply_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 3, 0>}> : (index, index, index, index, index, index, memref<21xf32>, memref<21xf32>, memref<21xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "multiply_kernel"}> ({
    "gpu.func"() <{function_type = (memref<21xf32>, memref<21xf32>, memref<21xf32>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 3, 1, 1>}> ({
    ^bb0(%arg1: memref<21xf32>, %arg2: memref<21xf32>, %arg3: memref<21xf32>):
      %4 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %5 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %6 = "gpu.block_id"() <{dimension = #gpu<dim z>}> : () -> index
      %7 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %8 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %9 = "gpu.thread_id"() <{dimension = #gpu<dim z>}> : () -> index
      %10 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %11 = "gpu.grid_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %12 = "gpu.grid_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %13 = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %14 = "gpu.block_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %15 = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %16 = "arith.constant"() <{value = 0 : index}> : () -> index
      %17 = "ub.poison"() <{value = #ub.poison}> : () -> f32
      %18 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %19 = "affine.apply"(%18) <{map = #map}> : (index) -> index
      %20 = "affine.min"(%18) <{map = #map1}> : (index) -> index
      %21 = "memref.subview"(%arg1, %19, %20) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: -9223372036854775808>, static_strides = array<i64: 1>}> : (memref<21xf32>, index, index) -> memref<?xf32, strided<[1], offset: ?>>
      %22 = "memref.subview"(%arg2, %19, %20) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: -9223372036854775808>, static_strides = array<i64: 1>}> : (memref<21xf32>, index, index) -> memref<?xf32, strided<[1], offset: ?>>
      %23 = "memref.subview"(%arg3, %19, %20) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: -9223372036854775808>, static_strides = array<i64: 1>}> : (memref<21xf32>, index, index) -> memref<?xf32, strided<[1], offset: ?>>
      %24 = "vector.create_mask"(%20) : (index) -> vector<8xi1>
      %25 = "vector.mask"(%24) ({
        %29 = "vector.transfer_read"(%21, %16, %17) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 1, 1, 0>, permutation_map = #map2}> : (memref<?xf32, strided<[1], offset: ?>>, index, f32) -> vector<8xf32>
        "vector.yield"(%29) : (vector<8xf32>) -> ()
      }) : (vector<8xi1>) -> vector<8xf32>
      %26 = "vector.mask"(%24) ({
        %28 = "vector.transfer_read"(%22, %16, %17) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 1, 1, 0>, permutation_map = #map2}> : (memref<?xf32, strided<[1], offset: ?>>, index, f32) -> vector<8xf32>
        "vector.yield"(%28) : (vector<8xf32>) -> ()
      }) : (vector<8xi1>) -> vector<8xf32>
      %27 = "arith.mulf"(%25, %26) <{fastmath = #arith.fastmath<none>}> : (vector<8xf32>, vector<8xf32>) -> vector<8xf32>
      "vector.mask"(%24) ({
        "vector.transfer_write"(%27, %23, %16) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 1, 1, 0>, permutation_map = #map2}> : (vector<8xf32>, memref<?xf32, strided<[1], offset: ?>>, index) -> ()
        "vector.yield"() : () -> ()
      }) : (vector<8xi1>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "multiply_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "transform.named_sequence"() <{arg_attrs = [{transform.readonly}], function_type = (!transform.any_op) -> (), sym_name = "__transform_main"}> ({
  ^bb0(%arg0: !transform.any_op):
    %0 = "transform.structured.match"(%arg0) <{ops = ["func.func"]}> : (!transform.any_op) -> !transform.any_op
    %1 = "transform.structured.match"(%arg0) <{ops = ["linalg.mul"]}> : (!transform.any_op) -> !transform.any_op
    %2:2 = "transform.structured.tile_using_forall"(%1) <{mapping = [#gpu.block<x>], operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>, static_tile_sizes = array<i64: 8>}> : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    "transform.structured.vectorize"(%2#0) <{scalable_sizes = array<i1: false>, static_vector_sizes = array<i64: 8>}> : (!transform.any_op) -> ()
    %3 = "transform.gpu.map_forall_to_blocks"(%0) <{generate_gpu_launch}> : (!transform.any_op) -> !transform.any_op
    "transform.yield"() : () -> ()
  }) : () -> ()
}) {gpu.container_module, transform.with_named_sequence} : () -> ()

