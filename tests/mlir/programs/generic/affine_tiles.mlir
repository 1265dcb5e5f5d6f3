#map = affine_map<(d0) -> (d0 floordiv 4, (d0 - 7) mod 4)>
#map1 = affine_map<(d0) -> (d0 ceildiv 3, 2)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0) -> (d0, 1)>
#map4 = affine_map<(d0) -> (d0 + 4, 11)>
#map5 = affine_map<() -> (0)>
#map6 = affine_map<() -> (11)>
#set = affine_set<(d0) : (d0 mod 2 == 0, d0 - 2 >= 0)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<3x4xi32>, memref<11xi32>) -> (), sym_name = "shuffle"}> ({
  ^bb0(%arg4: memref<3x4xi32>, %arg5: memref<11xi32>):
    %16 = "arith.constant"() <{value = 1 : index}> : () -> index
    "gpu.launch_func"(%16, %16, %16, %16, %16, %16, %arg4, %arg5) <{kernel = @shuffle_kernel::@shuffle_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 2, 0>}> : (index, index, index, index, index, index, memref<3x4xi32>, memref<11xi32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "shuffle_kernel"}> ({
    "gpu.func"() <{function_type = (memref<3x4xi32>, memref<11xi32>) -> (), known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: memref<3x4xi32>, %arg1: memref<11xi32>):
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
      "affine.for"() <{lowerBoundMap = #map5, operandSegmentSizes = array<i32: 0, 0, 0>, step = 4 : index, upperBoundMap = #map6}> ({
      ^bb0(%arg2: index):
        "affine.for"(%arg2, %arg2) <{lowerBoundMap = #map3, operandSegmentSizes = array<i32: 1, 1, 0>, step = 1 : index, upperBoundMap = #map4}> ({
        ^bb0(%arg3: index):
          %12 = "affine.if"(%arg3) <{condition = #set}> ({
            %15 = "affine.load"(%arg0, %arg3) <{map = #map}> : (memref<3x4xi32>, index) -> i32
            "affine.yield"(%15) : (i32) -> ()
          }, {
            %13 = "affine.max"(%arg3) <{map = #map1}> : (index) -> index
            %14 = "index.casts"(%13) : (index) -> i32
            "affine.yield"(%14) : (i32) -> ()
          }) : (index) -> i32
          "affine.store"(%12, %arg1, %arg3) <{map = #map2}> : (i32, memref<11xi32>, index) -> ()
          "affine.yield"() : () -> ()
        }) : (index, index) -> ()
        "affine.yield"() : () -> ()
      }) : () -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "shuffle_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

