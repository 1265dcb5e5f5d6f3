#map = affine_map<()[s0] -> (s0 * 4)>
#map1 = affine_map<()[s0] -> (s0 * 8)>
#map2 = affine_map<()[s0] -> (s0 * -4 + 10, 4)>
#map3 = affine_map<()[s0] -> (s0 * -8 + 12, 8)>
#map4 = affine_map<()[s0, s1] -> (s0 - s1 * (s0 ceildiv 2), s0 ceildiv 2)>
#map5 = affine_map<()[s0] -> (0, s0)>
#map6 = affine_map<()[s0, s1] -> (s0 - s1 * (s0 ceildiv 4), s0 ceildiv 4)>
#map7 = affine_map<()[s0, s1] -> (s1 * (s0 ceildiv 2))>
#map8 = affine_map<()[s0, s1] -> (s1 * (s0 ceildiv 4))>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<10x6xf32>, memref<6x12xf32>, memref<10x12xf32>) -> (), sym_name = "matmul"}> ({
  ^bb0(%arg7: memref<10x6xf32>, %arg8: memref<6x12xf32>, %arg9: memref<10x12xf32>):
    %48 = "arith.constant"() <{value = 6 : index}> : () -> index
    %49 = "arith.constant"() <{value = 0 : index}> : () -> index
    %50 = "arith.constant"() <{value = 1 : index}> : () -> index
    %51 = "arith.constant"() <{value = 4 : index}> : () -> index
    %52 = "arith.constant"() <{value = 2 : index}> : () -> index
    %53 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%52, %53, %50, %51, %52, %50, %arg7, %arg8, %arg9) <{kernel = @matmul_kernel::@matmul_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 3, 0>}> : (index, index, index, index, index, index, memref<10x6xf32>, memref<6x12xf32>, memref<10x12xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "matmul_kernel"}> ({
    "gpu.func"() <{function_type = (memref<10x6xf32>, memref<6x12xf32>, memref<10x12xf32>) -> (), known_block_size = array<i32: 4, 2, 1>, known_grid_size = array<i32: 2, 3, 1>}> ({
    ^bb0(%arg1: memref<10x6xf32>, %arg2: memref<6x12xf32>, %arg3: memref<10x12xf32>):
      %6 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %7 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %8 = "gpu.block_id"() <{dimension = #gpu<dim z>}> : () -> index
      %9 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %10 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %11 = "gpu.thread_id"() <{dimension = #gpu<dim z>}> : () -> index
      %12 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %13 = "gpu.grid_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %14 = "gpu.grid_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %15 = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %16 = "gpu.block_dim"() <{dimension = #gpu<dim y>}> : () -> index
      %17 = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
      %18 = "arith.constant"() <{value = 0 : index}> : () -> index
      %19 = "arith.constant"() <{value = 6 : index}> : () -> index
      %20 = "arith.constant"() <{value = 1 : index}> : () -> index
      %21 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %22 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %23 = "affine.apply"(%22) <{map = #map}> : (index) -> index
      %24 = "affine.apply"(%21) <{map = #map1}> : (index) -> index
      %25 = "affine.min"(%22) <{map = #map2}> : (index) -> index
      %26 = "affine.min"(%21) <{map = #map3}> : (index) -> index
      %27 = "memref.subview"(%arg1, %23, %25) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808, 0>, static_sizes = array<i64: -9223372036854775808, 6>, static_strides = array<i64: 1, 1>}> : (memref<10x6xf32>, index, index) -> memref<?x6xf32, strided<[6, 1], offset: ?>>
      %28 = "memref.subview"(%arg2, %24, %26) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: 0, -9223372036854775808>, static_sizes = array<i64: 6, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<6x12xf32>, index, index) -> memref<6x?xf32, strided<[12, 1], offset: ?>>
      %29 = "memref.subview"(%arg3, %23, %24, %25, %26) <{operandSegmentSizes = array<i32: 1, 2, 2, 0>, static_offsets = array<i64: -9223372036854775808, -9223372036854775808>, static_sizes = array<i64: -9223372036854775808, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<10x12xf32>, index, index, index, index) -> memref<?x?xf32, strided<[12, 1], offset: ?>>
      %30 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %31 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %32 = "affine.min"(%25, %31) <{map = #map4}> : (index, index) -> index
      %33 = "affine.max"(%32) <{map = #map5}> : (index) -> index
      %34 = "affine.min"(%26, %30) <{map = #map6}> : (index, index) -> index
      %35 = "affine.max"(%34) <{map = #map5}> : (index) -> index
      %36 = "affine.apply"(%25, %31) <{map = #map7}> : (index, index) -> index
      %37 = "affine.apply"(%26, %30) <{map = #map8}> : (index, index) -> index
      %38 = "affine.apply"(%25, %31) <{map = #map7}> : (index, index) -> index
      %39 = "affine.apply"(%26, %30) <{map = #map8}> : (index, index) -> index
      %40 = "memref.subview"(%27, %36, %33) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: -9223372036854775808, 0>, static_sizes = array<i64: -9223372036854775808, 6>, static_strides = array<i64: 1, 1>}> : (memref<?x6xf32, strided<[6, 1], offset: ?>>, index, index) -> memref<?x6xf32, strided<[6, 1], offset: ?>>
      %41 = "memref.subview"(%28, %37, %35) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>, static_offsets = array<i64: 0, -9223372036854775808>, static_sizes = array<i64: 6, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<6x?xf32, strided<[12, 1], offset: ?>>, index, index) -> memref<6x?xf32, strided<[12, 1], offset: ?>>
      %42 = "memref.subview"(%29, %38, %39, %33, %35) <{operandSegmentSizes = array<i32: 1, 2, 2, 0>, static_offsets = array<i64: -9223372036854775808, -9223372036854775808>, static_sizes = array<i64: -9223372036854775808, -9223372036854775808>, static_strides = array<i64: 1, 1>}> : (memref<?x?xf32, strided<[12, 1], offset: ?>>, index, index, index, index) -> memref<?x?xf32, strided<[12, 1], offset: ?>>
      "scf.for"(%18, %33, %20) ({
      ^bb0(%arg4: index):
        "scf.for"(%18, %35, %20) ({
        ^bb0(%arg5: index):
          "scf.for"(%18, %19, %20) ({
          ^bb0(%arg6: index):
            %43 = "memref.load"(%40, %arg4, %arg6) <{nontemporal = false}> : (memref<?x6xf32, strided<[6, 1], offset: ?>>, index, index) -> f32
            %44 = "memref.load"(%41, %arg6, %arg5) <{nontemporal = false}> : (memref<6x?xf32, strided<[12, 1], offset: ?>>, index, index) -> f32
            %45 = "memref.load"(%42, %arg4, %arg5) <{nontemporal = false}> : (memref<?x?xf32, strided<[12, 1], offset: ?>>, index, index) -> f32
            %46 = "arith.mulf"(%43, %44) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
            %47 = "arith.addf"(%45, %46) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
            "memref.store"(%47, %42, %arg4, %arg5) <{nontemporal = false}> : (f32, memref<?x?xf32, strided<[12, 1], offset: ?>>, index, index) -> ()
            "scf.yield"() : () -> ()
          }) : (index, index, index) -> ()
          "scf.yield"() : () -> ()
        }) : (index, index, index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index) -> ()
      "gpu.barrier"() : () -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "matmul_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
  "transform.named_sequence"() <{arg_attrs = [{transform.readonly}], function_type = (!transform.any_op) -> (), sym_name = "__transform_main"}> ({
  ^bb0(%arg0: !transform.any_op):
    %0 = "transform.structured.match"(%arg0) <{ops = ["func.func"]}> : (!transform.any_op) -> !transform.any_op
    %1 = "transform.structured.match"(%arg0) <{ops = ["linalg.matmul"]}> : (!transform.any_op) -> !transform.any_op
    %2:2 = "transform.structured.tile_using_forall"(%1) <{mapping = [#gpu.block<y>, #gpu.block<x>], operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>, static_tile_sizes = array<i64: 4, 8>}> : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %3:2 = "transform.structured.tile_using_forall"(%2#0) <{mapping = [#gpu.thread<y>, #gpu.thread<x>], operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>, static_num_threads = array<i64: 2, 4>}> : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %4 = "transform.gpu.map_forall_to_blocks"(%0) <{generate_gpu_launch}> : (!transform.any_op) -> !transform.any_op
    %5 = "transform.gpu.map_nested_forall_to_threads"(%4) <{block_dims = array<i64: 4, 2, 1>, sync_after_distribute = true, warp_size = 32 : i64}> : (!transform.any_op) -> !transform.any_op
    "transform.yield"() : () -> ()
  }) : () -> ()
}) {gpu.container_module, transform.with_named_sequence} : () -> ()

