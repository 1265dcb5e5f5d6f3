#map = affine_map<()[s0] -> (s0 * 2)>
#map1 = affine_map<()[s0] -> (s0 * -2 + 5, 2)>
#map2 = affine_map<()[s0] -> (s0 * -2 + 3, 2)>
#map3 = affine_map<(d0, d1) -> (d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<5x2xf32>, memref<2x3xf32>, memref<5x3xf32>) -> (), sym_name = "matmul"}> ({
  ^bb0(%arg8: memref<5x2xf32>, %arg9: memref<2x3xf32>, %arg10: memref<5x3xf32>):
    %62 = "ub.poison"() <{value = #ub.poison}> : () -> f32
    %63 = "arith.constant"() <{value = 2 : index}> : () -> index
    %64 = "arith.constant"() <{value = 0 : index}> : () -> index
    %65 = "arith.constant"() <{value = 1 : index}> : () -> index
    %66 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%63, %66, %65, %65, %65, %65, %arg8, %arg9, %arg10) <{kernel = @matmul_kernel::@matmul_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 3, 0>}> : (index, index, index, index, index, index, memref<5x2xf32>, memref<2x3xf32>, memref<5x3xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "matmul_kernel"}> ({
    "gpu.func"() <{function_type = (memref<5x2xf32>, memref<2x3xf32>, memref<5x3xf32>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 2, 3, 1>}> ({
    ^bb0(%arg1: memref<5x2xf32>, %arg2: memref<2x3xf32>, %arg3: memref<5x3xf32>):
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
      %16 = "arith.constant"() <{value = 2 : index}> : () -> index
      %17 = "arith.constant"() <{value = 0 : index}> : () -> index
      %18 = "ub.poison"() <{value = #ub.poison}> : () -> f32
      %19 = "arith.constant"() <{value = 1 : index}> : () -> index
      %20 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xf32>>
      %21 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xi1>>
      %22 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xf32>>
      %23 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xi1>>
      %24 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xf32>>
      %25 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xi1>>
      %26 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xf32>>
      %27 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x2xi1>>
      %28 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %29 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %30 = "affine.apply"(%29) <{map = #map}> : (index) -> index
      %31 = "affine.apply"(%28) <{map = #map}> : (index) -> index
      %32 = "affine.min"(%29) <{map = #map1}> : (index) -> index
      %33 = "affine.min"(%28) <{map = #map2}> : (index) -> index
      %34 = "memref.subview"(%arg1, %30, %32) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808, 0>, static_sizes = array<i64: -9223372036854775808, 2>, static_strides = array<i64: 1, 1>}> : (memref<5x2xf32>, index, index) -> memref<?x2xf32, strided<[2, 1], offset: ?>>
      %35 = "memref.subview"(%arg2, %31, %33) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: 0, -9223372036854775808>, static_sizes = array<i64: 2, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<2x3xf32>, index, index) -> memref<2x?xf32, strided<[3, 1], offset: ?>>
      %36 = "memref.subview"(%arg3, %30, %31, %32, %33) <{operandSegmentSizes = array<i32: 1, 2, 2, 0>, static_offsets = array<i64: -9223372036854775808, -9223372036854775808>, static_sizes = array<i64: -9223372036854775808, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<5x3xf32>, index, index, index, index) -> memref<?x?xf32, strided<[3, 1], offset: ?>>
      %37 = "vector.create_mask"(%32, %16) : (index, index) -> vector<2x2xi1>
      "memref.store"(%37, %21) : (vector<2x2xi1>, memref<vector<2x2xi1>>) -> ()
      %38 = "vector.type_cast"(%20) : (memref<vector<2x2xf32>>) -> memref<2xvector<2xf32>>
      %39 = "vector.type_cast"(%21) : (memref<vector<2x2xi1>>) -> memref<2xvector<2xi1>>
      "scf.for"(%17, %16, %19) ({
      ^bb0(%arg7: index):
        %60 = "memref.load"(%39, %arg7) <{nontemporal = false}> : (memref<2xvector<2xi1>>, index) -> vector<2xi1>
        %61 = "vector.transfer_read"(%34, %arg7, %17, %18, %60) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 2, 1, 1>, permutation_map = #map3}> : (memref<?x2xf32, strided<[2, 1], offset: ?>>, index, index, f32, vector<2xi1>) -> vector<2xf32>
        "memref.store"(%61, %38, %arg7) <{nontemporal = false}> : (vector<2xf32>, memref<2xvector<2xf32>>, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      %40 = "memref.load"(%20) : (memref<vector<2x2xf32>>) -> vector<2x2xf32>
      %41 = "vector.create_mask"(%16, %33) : (index, index) -> vector<2x2xi1>
      "memref.store"(%41, %23) : (vector<2x2xi1>, memref<vector<2x2xi1>>) -> ()
      %42 = "vector.type_cast"(%22) : (memref<vector<2x2xf32>>) -> memref<2xvector<2xf32>>
      %43 = "vector.type_cast"(%23) : (memref<vector<2x2xi1>>) -> memref<2xvector<2xi1>>
      "scf.for"(%17, %16, %19) ({
      ^bb0(%arg6: index):
        %58 = "memref.load"(%43, %arg6) <{nontemporal = false}> : (memref<2xvector<2xi1>>, index) -> vector<2xi1>
        %59 = "vector.transfer_read"(%35, %arg6, %17, %18, %58) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 2, 1, 1>, permutation_map = #map3}> : (memref<2x?xf32, strided<[3, 1], offset: ?>>, index, index, f32, vector<2xi1>) -> vector<2xf32>
        "memref.store"(%59, %42, %arg6) <{nontemporal = false}> : (vector<2xf32>, memref<2xvector<2xf32>>, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      %44 = "memref.load"(%22) : (memref<vector<2x2xf32>>) -> vector<2x2xf32>
      %45 = "vector.create_mask"(%32, %33) : (index, index) -> vector<2x2xi1>
      "memref.store"(%45, %25) : (vector<2x2xi1>, memref<vector<2x2xi1>>) -> ()
      %46 = "vector.type_cast"(%24) : (memref<vector<2x2xf32>>) -> memref<2xvector<2xf32>>
      %47 = "vector.type_cast"(%25) : (memref<vector<2x2xi1>>) -> memref<2xvector<2xi1>>
      "scf.for"(%17, %16, %19) ({
      ^bb0(%arg5: index):
        %56 = "memref.load"(%47, %arg5) <{nontemporal = false}> : (memref<2xvector<2xi1>>, index) -> vector<2xi1>
        %57 = "vector.transfer_read"(%36, %arg5, %17, %18, %56) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 2, 1, 1>, permutation_map = #map3}> : (memref<?x?xf32, strided<[3, 1], offset: ?>>, index, index, f32, vector<2xi1>) -> vector<2xf32>
        "memref.store"(%57, %46, %arg5) <{nontemporal = false}> : (vector<2xf32>, memref<2xvector<2xf32>>, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      %48 = "memref.load"(%24) : (memref<vector<2x2xf32>>) -> vector<2x2xf32>
      %49 = "vector.create_mask"(%32, %33, %16) : (index, index, index) -> vector<2x2x2xi1>
      %50 = "vector.mask"(%49) ({
        %55 = "vector.contract"(%40, %44, %48) <{indexing_maps = [#map4, #map5, #map6], iterator_types = [#vector.iterator_type<parallel>, #vector.iterator_type<parallel>, #vector.iterator_type<reduction>], kind = #vector.kind<add>}> : (vector<2x2xf32>, vector<2x2xf32>, vector<2x2xf32>) -> vector<2x2xf32>
        "vector.yield"(%55) : (vector<2x2xf32>) -> ()
      }) : (vector<2x2x2xi1>) -> vector<2x2xf32>
      "memref.store"(%45, %27) : (vector<2x2xi1>, memref<vector<2x2xi1>>) -> ()
      "memref.store"(%50, %26) : (vector<2x2xf32>, memref<vector<2x2xf32>>) -> ()
      %51 = "vector.type_cast"(%26) : (memref<vector<2x2xf32>>) -> memref<2xvector<2xf32>>
      %52 = "vector.type_cast"(%27) : (memref<vector<2x2xi1>>) -> memref<2xvector<2xi1>>
      "scf.for"(%17, %16, %19) ({
      ^bb0(%arg4: index):
        %53 = "memref.load"(%51, %arg4) <{nontemporal = false}> : (memref<2xvector<2xf32>>, index) -> vector<2xf32>
        %54 = "memref.load"(%52, %arg4) <{nontemporal = false}> : (memref<2xvector<2xi1>>, index) -> vector<2xi1>
        "vector.transfer_write"(%53, %36, %arg4, %17, %54) <{in_bounds = [true], operandSegmentSizes = array<i32: 1, 1, 2, 1>, permutation_map = #map3}> : (vector<2xf32>, memref<?x?xf32, strided<[3, 1], offset: ?>>, index, index, vector<2xi1>) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "matmul_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "transform.named_sequence"() <{arg_attrs = [{transform.readonly}], function_type = (!transform.any_op) -> (), sym_name = "__transform_main"}> ({
  ^bb0(%arg0: !transform.any_op):
    %0 = "transform.structured.match"(%arg0) <{ops = ["func.func"]}> : (!transform.any_op) -> !transform.any_op
    %1 = "transform.structured.match"(%arg0) <{ops = ["linalg.matmul"]}> : (!transform.any_op) -> !transform.any_op
    %2:2 = "transform.structured.tile_using_forall"(%1) <{mapping = [#gpu.block<y>, #gpu.block<x>], operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>, static_tile_sizes = array<i64: 2, 2>}> : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    "transform.structured.vectorize"(%2#0) <{scalable_sizes = array<i1: false, false, false>, static_vector_sizes = array<i64: 2, 2, 2>}> : (!transform.any_op) -> ()
    "transform.apply_patterns"(%0) <{max_iterations = -1 : i64, max_num_rewrites = -1 : i64}> ({
      "transform.apply_patterns.vector.reduction_to_contract"() : () -> ()
      "transform.apply_patterns.vector.transfer_permutation_patterns"() : () -> ()
      "transform.apply_patterns.vector.lower_masked_transfers"() : () -> ()
    }) : (!transform.any_op) -> ()
    %3 = "transform.gpu.map_forall_to_blocks"(%0) <{generate_gpu_launch}> : (!transform.any_op) -> !transform.any_op
    "transform.yield"() : () -> ()
  }) : () -> ()
}) {gpu.container_module, transform.with_named_sequence} : () -> ()

