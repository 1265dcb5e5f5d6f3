#map = affine_map<() -> (0)>
#map1 = affine_map<() -> (2)>
#map2 = affine_map<(d0, d1) -> (d1, d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<()[s0] -> (0, 0, s0 - 3)>
#map5 = affine_map<()[s0] -> (3, 9, s0 - 1)>
#map6 = affine_map<() -> (1)>
#map7 = affine_map<() -> (0, 0)>
#map8 = affine_map<() -> (1, 0)>
#map9 = affine_map<() -> (1, 3)>
#map10 = affine_map<(d0, d1) -> ()>
#map11 = affine_map<() -> (4, 0)>
"builtin.module"() ({
  "gpu.module"() <{sym_name = "m"}> ({
    "memref.global"() <{constant, initial_value = dense<[0x7F800000, 0x4CEB79A3]> : tensor<2xf32>, sym_name = "limits", type = memref<2xf32>}> : () -> ()
    "memref.global"() <{sym_name = "scratch", sym_visibility = "private", type = memref<1xf32, #gpu.address_space<workgroup>>}> : () -> ()
    "gpu.func"() <{function_type = (memref<6xf32>, memref<2xbf16>, memref<10xi1>) -> ()}> ({
    ^bb0(%arg18: memref<6xf32>, %arg19: memref<2xbf16>, %arg20: memref<10xi1>):
      %36 = "memref.get_global"() <{name = @limits}> : () -> memref<2xf32>
      %37 = "memref.get_global"() <{name = @scratch}> : () -> memref<1xf32, #gpu.address_space<workgroup>>
      %38 = "affine.vector_load"(%36) <{map = #map}> : (memref<2xf32>) -> vector<2xf32>
      "affine.vector_store"(%38, %arg18) <{map = #map}> : (vector<2xf32>, memref<6xf32>) -> ()
      %39 = "arith.constant"() <{value = dense<0xFF800000> : vector<4xf32>}> : () -> vector<4xf32>
      "affine.vector_store"(%39, %arg18) <{map = #map1}> : (vector<4xf32>, memref<6xf32>) -> ()
      %40 = "arith.constant"() <{value = dense<[0xFF80, 1.500000e+00]> : vector<2xbf16>}> : () -> vector<2xbf16>
      "affine.vector_store"(%40, %arg19) <{map = #map}> : (vector<2xbf16>, memref<2xbf16>) -> ()
      %41 = "arith.constant"() <{value = dense<"0x0B02"> : vector<10xi1>}> : () -> vector<10xi1>
      "affine.vector_store"(%41, %arg20) <{map = #map}> : (vector<10xi1>, memref<10xi1>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "constants", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (index, memref<3x4xindex>, memref<3x4xindex>, memref<2xi64>) -> ()}> ({
    ^bb0(%arg5: index, %arg6: memref<3x4xindex>, %arg7: memref<3x4xindex>, %arg8: memref<2xi64>):
      %20 = "arith.constant"() <{value = 0 : index}> : () -> index
      %21 = "arith.constant"() <{value = 1 : index}> : () -> index
      %22 = "arith.constant"() <{value = 3 : index}> : () -> index
      "scf.forall"() <{mapping = [#gpu.thread<x>], operandSegmentSizes = array<i32: 0, 0, 0, 0>, staticLowerBound = array<i64: 0>, staticStep = array<i64: 1>, staticUpperBound = array<i64: 12>}> ({
      ^bb0(%arg17: index):
        %34:2 = "affine.delinearize_index"(%arg17, %arg5) <{static_basis = array<i64: 3, -9223372036854775808>}> : (index, index) -> (index, index)
        %35 = "affine.linearize_index"(%34#1, %34#0) <{disjoint, operandSegmentSizes = array<i32: 2, 0>, static_basis = array<i64: 3>}> : (index, index) -> index
        "memref.store"(%35, %arg6, %34#0, %34#1) : (index, memref<3x4xindex>, index, index) -> ()
        "scf.forall.in_parallel"() ({
        ^bb0:
        }) : () -> ()
      }) : () -> ()
      %23 = "memref.transpose"(%arg7) <{permutation = #map2}> : (memref<3x4xindex>) -> memref<4x3xindex, strided<[1, 4]>>
      "scf.forall"(%20, %arg5) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, staticLowerBound = array<i64: 1, -9223372036854775808>, staticStep = array<i64: 2, 1>, staticUpperBound = array<i64: -9223372036854775808, 3>}> ({
      ^bb0(%arg15: index, %arg16: index):
        "memref.store"(%arg15, %23, %arg15, %arg16) : (index, memref<4x3xindex, strided<[1, 4]>>, index, index) -> ()
        "scf.forall.in_parallel"() ({
        ^bb0:
        }) : () -> ()
      }) : (index, index) -> ()
      %24 = "scf.parallel"(%20, %21, %22, %arg5, %21, %21, %22) <{operandSegmentSizes = array<i32: 2, 2, 2, 1>}> ({
      ^bb0(%arg11: index, %arg12: index):
        %32 = "memref.load"(%arg6, %arg11, %arg12) : (memref<3x4xindex>, index, index) -> index
        "scf.reduce"(%32) ({
        ^bb0(%arg13: index, %arg14: index):
          %33 = "arith.addi"(%arg13, %arg14) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
          "scf.reduce.return"(%33) : (index) -> ()
        }) : (index) -> ()
      }) : (index, index, index, index, index, index, index) -> index
      %25 = "arith.index_cast"(%24) : (index) -> i64
      "affine.store"(%25, %arg8) <{map = #map}> : (i64, memref<2xi64>) -> ()
      %26 = "affine.parallel"(%arg5, %arg5) <{lowerBoundsGroups = dense<[1, 2]> : tensor<2xi32>, lowerBoundsMap = #map4, reductions = [4], steps = [2, 1], upperBoundsGroups = dense<[1, 2]> : tensor<2xi32>, upperBoundsMap = #map5}> ({
      ^bb0(%arg9: index, %arg10: index):
        %30 = "affine.load"(%arg6, %arg9, %arg10) <{map = #map3}> : (memref<3x4xindex>, index, index) -> index
        %31 = "index.casts"(%30) : (index) -> si64
        "affine.yield"(%31) : (si64) -> ()
      }) : (index, index) -> si64
      %27 = "index.casts"(%26) : (si64) -> index
      %28 = "arith.index_cast"(%27) : (index) -> i64
      "affine.store"(%28, %arg8) <{map = #map6}> : (i64, memref<2xi64>) -> ()
      %29 = "arith.constant"() <{value = false}> : () -> i1
      "scf.while"() ({
        "scf.condition"(%29) : (i1) -> ()
      }, {
        "scf.yield"() : () -> ()
      }) : () -> ()
      "cf.cond_br"(%29)[^bb1, ^bb1] <{branch_weights = array<i32: 1, 9>, operandSegmentSizes = array<i32: 1, 0, 0>}> : (i1) -> ()
    ^bb1:  // 2 preds: ^bb0, ^bb0
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "loops", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (memref<2x3xi8>, memref<5x6xi32>) -> ()}> ({
    ^bb0(%arg3: memref<2x3xi8>, %arg4: memref<5x6xi32>):
      %4 = "arith.constant"() <{value = 0 : index}> : () -> index
      %5 = "arith.constant"() <{value = 1 : index}> : () -> index
      %6 = "arith.constant"() <{value = 5 : i32}> : () -> i32
      %7 = "vector.load"(%arg3, %4, %4) : (memref<2x3xi8>, index, index) -> vector<2x3xi8>
      %8 = "arith.extsi"(%7) : (vector<2x3xi8>) -> vector<2x3xi32>
      %9 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<vector<2x3xi32>>
      "memref.store"(%8, %9) : (vector<2x3xi32>, memref<vector<2x3xi32>>) -> ()
      %10 = "vector.type_cast"(%9) : (memref<vector<2x3xi32>>) -> memref<2xvector<3xi32>>
      %11 = "memref.load"(%10, %4) : (memref<2xvector<3xi32>>, index) -> vector<3xi32>
      %12 = "vector.load"(%10, %5) : (memref<2xvector<3xi32>>, index) -> vector<3xi32>
      %13 = "vector.interleave"(%11, %12) : (vector<3xi32>, vector<3xi32>) -> vector<6xi32>
      "affine.vector_store"(%13, %arg4) <{map = #map7}> : (vector<6xi32>, memref<5x6xi32>) -> ()
      %14:2 = "vector.deinterleave"(%13) : (vector<6xi32>) -> (vector<3xi32>, vector<3xi32>)
      %15 = "vector.outerproduct"(%14#1, %6, %14#0) <{kind = #vector.kind<add>}> : (vector<3xi32>, i32, vector<3xi32>) -> vector<3xi32>
      "vector.store"(%15, %10, %4) : (vector<3xi32>, memref<2xvector<3xi32>>, index) -> ()
      %16 = "memref.load"(%9) : (memref<vector<2x3xi32>>) -> vector<2x3xi32>
      "affine.vector_store"(%16, %arg4) <{map = #map8}> : (vector<2x3xi32>, memref<5x6xi32>) -> ()
      %17 = "vector.outerproduct"(%11, %12) <{kind = #vector.kind<add>}> : (vector<3xi32>, vector<3xi32>) -> vector<3x3xi32>
      %18 = "vector.outerproduct"(%12, %12, %17) <{kind = #vector.kind<maxsi>}> : (vector<3xi32>, vector<3xi32>, vector<3x3xi32>) -> vector<3x3xi32>
      "affine.vector_store"(%18, %arg4) <{map = #map9}> : (vector<3x3xi32>, memref<5x6xi32>) -> ()
      %19 = "vector.contract"(%7, %7, %6) <{indexing_maps = [#map3, #map3, #map10], iterator_types = [#vector.iterator_type<reduction>, #vector.iterator_type<reduction>], kind = #vector.kind<add>}> : (vector<2x3xi8>, vector<2x3xi8>, i32) -> i32
      "affine.store"(%19, %arg4) <{map = #map11}> : (i32, memref<5x6xi32>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "products", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (memref<?xf32>, memref<?xf32>, memref<?xf32>) -> ()}> ({
    ^bb0(%arg0: memref<?xf32>, %arg1: memref<?xf32>, %arg2: memref<?xf32>):
      %0 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "memref.load"(%arg0, %0) : (memref<?xf32>, index) -> f32
      %2 = "gpu.subgroup_reduce"(%1) <{cluster_stride = 1 : i32, op = #gpu<all_reduce_op add>, uniform}> : (f32) -> f32
      "memref.store"(%2, %arg1, %0) : (f32, memref<?xf32>, index) -> ()
      %3 = "gpu.subgroup_reduce"(%1) <{cluster_size = 4 : i32, cluster_stride = 2 : i32, op = #gpu<all_reduce_op maxnumf>}> : (f32) -> f32
      "memref.store"(%3, %arg2, %0) : (f32, memref<?xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "warps", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) : () -> ()

