#map = affine_map<() -> (0)>
#map1 = affine_map<() -> (4)>
#map2 = affine_map<() -> (8)>
#map3 = affine_map<() -> (12)>
#map4 = affine_map<() -> (16)>
#map5 = affine_map<() -> (20)>
#map6 = affine_map<() -> (24)>
#map7 = affine_map<() -> (28)>
#map8 = affine_map<() -> (32)>
#map9 = affine_map<() -> (33)>
#map10 = affine_map<() -> (34)>
#map11 = affine_map<() -> (36)>
#map12 = affine_map<() -> (40)>
#map13 = affine_map<() -> (1)>
#map14 = affine_map<() -> (44)>
#map15 = affine_map<(d0) -> (d0)>
#map16 = affine_map<() -> (48)>
#map17 = affine_map<()[s0, s1] -> (s0 mod s1)>
#map18 = affine_map<()[s0, s1] -> (s0 floordiv s1)>
#map19 = affine_map<()[s0, s1] -> (s0 ceildiv s1)>
#map20 = affine_map<(d0, d1)[s0] -> (d0 * s0 + d1)>
#map21 = affine_map<(d0, d1) -> (d0)>
"builtin.module"() ({
  "gpu.module"() <{sym_name = "m", targets = [#nvvm.target<chip = "sm_80">]}> ({
    "func.func"() <{function_type = (memref<16x4xi32>, i32, vector<4xi32>) -> (), sym_name = "put"}> ({
    ^bb0(%arg22: memref<16x4xi32>, %arg23: i32, %arg24: vector<4xi32>):
      %108 = "index.casts"(%arg23) : (i32) -> index
      %109 = "index.constant"() <{value = 0 : index}> : () -> index
      "vector.store"(%arg24, %arg22, %108, %109) <{nontemporal = true}> : (vector<4xi32>, memref<16x4xi32>, index, index) -> ()
      "func.return"() : () -> ()
    }) : () -> ()
    "gpu.func"() <{arg_attrs = [{llvm.noalias}, {}, {}], function_type = (memref<4xi32>, memref<52xi32>, index) -> ()}> ({
    ^bb0(%arg19: memref<4xi32>, %arg20: memref<52xi32>, %arg21: index):
      %73 = "arith.constant"() <{value = 0 : index}> : () -> index
      %74 = "arith.constant"() <{value = 7 : i32}> : () -> i32
      %75 = "affine.vector_load"(%arg19) <{map = #map}> : (memref<4xi32>) -> vector<4xi32>
      %76 = "vector.splat"(%74) : (i32) -> vector<4xi32>
      %77 = "vector.step"() : () -> vector<4xindex>
      %78 = "arith.index_castui"(%77) : (vector<4xindex>) -> vector<4xi32>
      "affine.vector_store"(%78, %arg20) <{map = #map}> : (vector<4xi32>, memref<52xi32>) -> ()
      %79 = "vector.shuffle"(%75, %76) <{mask = array<i64: 3, 4, 0, 1>}> : (vector<4xi32>, vector<4xi32>) -> vector<4xi32>
      "affine.vector_store"(%79, %arg20) <{map = #map1}> : (vector<4xi32>, memref<52xi32>) -> ()
      %80 = "vector.extract"(%75, %arg21) <{static_position = array<i64: -9223372036854775808>}> : (vector<4xi32>, index) -> i32
      %81 = "vector.insert"(%80, %76, %arg21) <{static_position = array<i64: -9223372036854775808>}> : (i32, vector<4xi32>, index) -> vector<4xi32>
      "affine.vector_store"(%81, %arg20) <{map = #map2}> : (vector<4xi32>, memref<52xi32>) -> ()
      %82:4 = "vector.to_elements"(%75) : (vector<4xi32>) -> (i32, i32, i32, i32)
      %83 = "vector.from_elements"(%82#3, %82#2, %82#1, %82#0) : (i32, i32, i32, i32) -> vector<4xi32>
      "affine.vector_store"(%83, %arg20) <{map = #map3}> : (vector<4xi32>, memref<52xi32>) -> ()
      %84 = "vector.extract_strided_slice"(%75) <{offsets = [1], sizes = [2], strides = [1]}> : (vector<4xi32>) -> vector<2xi32>
      %85 = "vector.insert_strided_slice"(%84, %76) <{offsets = [2], strides = [1]}> : (vector<2xi32>, vector<4xi32>) -> vector<4xi32>
      "affine.vector_store"(%85, %arg20) <{map = #map4}> : (vector<4xi32>, memref<52xi32>) -> ()
      %86 = "vector.shape_cast"(%75) : (vector<4xi32>) -> vector<2x2xi32>
      %87 = "vector.transpose"(%86) <{permutation = array<i64: 1, 0>}> : (vector<2x2xi32>) -> vector<2x2xi32>
      %88 = "vector.shape_cast"(%87) : (vector<2x2xi32>) -> vector<4xi32>
      "affine.vector_store"(%88, %arg20) <{map = #map5}> : (vector<4xi32>, memref<52xi32>) -> ()
      %89 = "vector.bitcast"(%75) : (vector<4xi32>) -> vector<8xi16>
      %90 = "vector.shuffle"(%89, %89) <{mask = array<i64: 1, 0, 3, 2, 5, 4, 7, 6>}> : (vector<8xi16>, vector<8xi16>) -> vector<8xi16>
      %91 = "vector.bitcast"(%90) : (vector<8xi16>) -> vector<4xi32>
      "affine.vector_store"(%91, %arg20) <{map = #map6}> : (vector<4xi32>, memref<52xi32>) -> ()
      %92 = "vector.constant_mask"() <{mask_dim_sizes = array<i64: 3>}> : () -> vector<4xi1>
      %93 = "arith.sitofp"(%75) : (vector<4xi32>) -> vector<4xf32>
      %94 = "arith.cmpf"(%93, %93) <{fastmath = #arith.fastmath<nnan>, predicate = 1 : i64}> : (vector<4xf32>, vector<4xf32>) -> vector<4xi1>
      %95 = "arith.andi"(%92, %94) : (vector<4xi1>, vector<4xi1>) -> vector<4xi1>
      %96 = "arith.select"(%95, %75, %76) : (vector<4xi1>, vector<4xi32>, vector<4xi32>) -> vector<4xi32>
      "affine.vector_store"(%96, %arg20) <{map = #map7}> : (vector<4xi32>, memref<52xi32>) -> ()
      %97 = "vector.mask"(%92) ({
        %107 = "vector.reduction"(%75) <{fastmath = #arith.fastmath<none>, kind = #vector.kind<minsi>}> : (vector<4xi32>) -> i32
        "vector.yield"(%107) : (i32) -> ()
      }) : (vector<4xi1>) -> i32
      %98 = "vector.reduction"(%75, %74) <{fastmath = #arith.fastmath<none>, kind = #vector.kind<mul>}> : (vector<4xi32>, i32) -> i32
      %99 = "vector.multi_reduction"(%86, %84) <{kind = #vector.kind<add>, reduction_dims = array<i64: 0>}> : (vector<2x2xi32>, vector<2xi32>) -> vector<2xi32>
      "affine.store"(%97, %arg20) <{map = #map8}> : (i32, memref<52xi32>) -> ()
      "affine.store"(%98, %arg20) <{map = #map9}> : (i32, memref<52xi32>) -> ()
      "affine.vector_store"(%99, %arg20) <{map = #map10}> : (vector<2xi32>, memref<52xi32>) -> ()
      %100:2 = "arith.mulsi_extended"(%91, %91) : (vector<4xi32>, vector<4xi32>) -> (vector<4xi32>, vector<4xi32>)
      %101:2 = "arith.addui_extended"(%75, %75) : (vector<4xi32>, vector<4xi32>) -> (vector<4xi32>, vector<4xi1>)
      %102 = "arith.extui"(%101#1) : (vector<4xi1>) -> vector<4xi32>
      "affine.vector_store"(%100#1, %arg20) <{map = #map11}> : (vector<4xi32>, memref<52xi32>) -> ()
      "affine.vector_store"(%102, %arg20) <{map = #map12}> : (vector<4xi32>, memref<52xi32>) -> ()
      %103 = "memref.alloca"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<2xvector<4xi32>>
      "affine.store"(%75, %103) <{map = #map13}> : (vector<4xi32>, memref<2xvector<4xi32>>) -> ()
      %104 = "affine.load"(%103) <{map = #map13}> : (memref<2xvector<4xi32>>) -> vector<4xi32>
      "affine.vector_store"(%104, %arg20) <{map = #map14}> : (vector<4xi32>, memref<52xi32>) -> ()
      %105 = "vector.mask"(%92, %76) ({
        %106 = "vector.transfer_read"(%arg19, %73, %74) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 1, 1, 0>, permutation_map = #map15}> : (memref<4xi32>, index, i32) -> vector<4xi32>
        "vector.yield"(%106) : (vector<4xi32>) -> ()
      }) : (vector<4xi1>, vector<4xi32>) -> vector<4xi32>
      "affine.vector_store"(%105, %arg20) <{map = #map16}> : (vector<4xi32>, memref<52xi32>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "lanes", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (memref<3xi32>, memref<16x4xi32>, memref<3xi32>, memref<6xi32>) -> ()}> ({
    ^bb0(%arg15: memref<3xi32>, %arg16: memref<16x4xi32>, %arg17: memref<3xi32>, %arg18: memref<6xi32>):
      %66 = "arith.constant"() <{value = 0 : index}> : () -> index
      %67 = "arith.constant"() <{value = 0 : i32}> : () -> i32
      %68 = "arith.constant"() <{value = 1 : i32}> : () -> i32
      %69 = "arith.constant"() <{value = dense<[true, false, true, true]> : vector<4xi1>}> : () -> vector<4xi1>
      %70 = "arith.constant"() <{value = dense<[5, 99, 0, 2]> : vector<4xi32>}> : () -> vector<4xi32>
      %71 = "vector.expandload"(%arg15, %66, %69, %70) : (memref<3xi32>, index, vector<4xi1>, vector<4xi32>) -> vector<4xi32>
      "func.call"(%arg16, %67, %71) <{callee = @put}> : (memref<16x4xi32>, i32, vector<4xi32>) -> ()
      "vector.compressstore"(%arg17, %66, %69, %70) : (memref<3xi32>, index, vector<4xi1>, vector<4xi32>) -> ()
      "vector.scatter"(%arg18, %66, %70, %69, %71) : (memref<6xi32>, index, vector<4xi32>, vector<4xi1>, vector<4xi32>) -> ()
      %72 = "vector.transfer_read"(%arg15, %66, %68, %69) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 1, 1, 1>, permutation_map = #map15}> : (memref<3xi32>, index, i32, vector<4xi1>) -> vector<4xi32>
      "func.call"(%arg16, %68, %72) <{callee = @put}> : (memref<16x4xi32>, i32, vector<4xi32>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "sparse", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (index, index, memref<12xindex>) -> ()}> ({
    ^bb0(%arg12: index, %arg13: index, %arg14: memref<12xindex>):
      %50 = "index.mul"(%arg12, %arg13) : (index, index) -> index
      %51 = "index.floordivs"(%arg12, %arg13) : (index, index) -> index
      %52 = "index.ceildivs"(%arg12, %arg13) : (index, index) -> index
      %53 = "index.rems"(%arg12, %arg13) : (index, index) -> index
      %54 = "index.minu"(%arg12, %arg13) : (index, index) -> index
      %55 = "index.shl"(%arg12, %arg13) : (index, index) -> index
      %56 = "index.sizeof"() : () -> index
      %57 = "index.cmp"(%arg12, %arg13) <{pred = #index<cmp_predicate slt>}> : (index, index) -> i1
      %58 = "index.bool.constant"() <{value = true}> : () -> i1
      %59 = "arith.andi"(%57, %58) : (i1, i1) -> i1
      %60 = "index.castu"(%59) : (i1) -> index
      %61 = "affine.apply"(%arg12, %arg13) <{map = #map17}> : (index, index) -> index
      %62 = "affine.apply"(%arg12, %arg13) <{map = #map18}> : (index, index) -> index
      %63 = "affine.apply"(%arg12, %arg13) <{map = #map19}> : (index, index) -> index
      %64 = "gpu.thread_id"() <{dimension = #gpu<dim x>, upper_bound = 32 : index}> : () -> index
      %65 = "vector.from_elements"(%50, %51, %52, %53, %54, %55, %56, %60, %61, %62, %63, %64) : (index, index, index, index, index, index, index, index, index, index, index, index) -> vector<12xindex>
      "affine.vector_store"(%65, %arg14) <{map = #map}> : (vector<12xindex>, memref<12xindex>) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "indices", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (memref<40xf32>, memref<7xf32>, memref<2xf16>, memref<5xi32>) -> ()}> ({
    ^bb0(%arg7: memref<40xf32>, %arg8: memref<7xf32>, %arg9: memref<2xf16>, %arg10: memref<5xi32>):
      %24 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %25 = "arith.constant"() <{value = 0 : index}> : () -> index
      %26 = "arith.constant"() <{value = 1 : index}> : () -> index
      %27 = "arith.constant"() <{value = 2 : index}> : () -> index
      %28 = "arith.constant"() <{value = 3 : index}> : () -> index
      %29 = "arith.constant"() <{value = 4 : index}> : () -> index
      %30 = "arith.constant"() <{value = 5 : index}> : () -> index
      %31 = "arith.constant"() <{value = 6 : index}> : () -> index
      %32 = "memref.load"(%arg7, %24) : (memref<40xf32>, index) -> f32
      %33 = "arith.constant"() <{value = -1.000000e+00 : f32}> : () -> f32
      %34 = "memref.atomic_rmw"(%32, %arg8, %25) <{kind = 3 : i64}> : (f32, memref<7xf32>, index) -> f32
      %35 = "memref.atomic_rmw"(%32, %arg8, %26) <{kind = 6 : i64}> : (f32, memref<7xf32>, index) -> f32
      %36 = "memref.atomic_rmw"(%32, %arg8, %27) <{kind = 13 : i64}> : (f32, memref<7xf32>, index) -> f32
      %37 = "memref.atomic_rmw"(%32, %arg8, %28) <{kind = 14 : i64}> : (f32, memref<7xf32>, index) -> f32
      %38 = "memref.atomic_rmw"(%33, %arg8, %29) <{kind = 9 : i64}> : (f32, memref<7xf32>, index) -> f32
      %39 = "memref.atomic_rmw"(%33, %arg8, %30) <{kind = 2 : i64}> : (f32, memref<7xf32>, index) -> f32
      %40 = "memref.generic_atomic_rmw"(%arg8, %31) ({
      ^bb0(%arg11: f32):
        %49 = "arith.subf"(%arg11, %32) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
        "memref.atomic_yield"(%49) : (f32) -> ()
      }) : (memref<7xf32>, index) -> f32
      %41 = "arith.truncf"(%32) : (f32) -> f16
      %42 = "memref.atomic_rmw"(%41, %arg9, %26) <{kind = 6 : i64}> : (f16, memref<2xf16>, index) -> f16
      %43 = "arith.fptosi"(%32) : (f32) -> i32
      %44 = "memref.atomic_rmw"(%43, %arg10, %25) <{kind = 7 : i64}> : (i32, memref<5xi32>, index) -> i32
      %45 = "memref.atomic_rmw"(%43, %arg10, %26) <{kind = 5 : i64}> : (i32, memref<5xi32>, index) -> i32
      %46 = "memref.atomic_rmw"(%43, %arg10, %27) <{kind = 11 : i64}> : (i32, memref<5xi32>, index) -> i32
      %47 = "memref.atomic_rmw"(%43, %arg10, %28) <{kind = 12 : i64}> : (i32, memref<5xi32>, index) -> i32
      %48 = "memref.atomic_rmw"(%43, %arg10, %29) <{kind = 4 : i64}> : (i32, memref<5xi32>, index) -> i32
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "atomics", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (memref<?xf64>, memref<6x?xf64>) -> ()}> ({
    ^bb0(%arg3: memref<?xf64>, %arg4: memref<6x?xf64>):
      %2 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %3 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %4 = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %5 = "affine.apply"(%3, %2, %4) <{map = #map20}> : (index, index, index) -> index
      %6 = "memref.load"(%arg3, %5) : (memref<?xf64>, index) -> f64
      %7 = "gpu.all_reduce"(%6) <{op = #gpu<all_reduce_op add>}> ({
      }) : (f64) -> f64
      %8 = "gpu.all_reduce"(%6) <{uniform}> ({
      ^bb0(%arg5: f64, %arg6: f64):
        %23 = "arith.maximumf"(%arg5, %arg6) <{fastmath = #arith.fastmath<none>}> : (f64, f64) -> f64
        "gpu.yield"(%23) : (f64) -> ()
      }) : (f64) -> f64
      %9 = "arith.constant"() <{value = 8 : index}> : () -> index
      %10 = "index.cmp"(%5, %9) <{pred = #index<cmp_predicate ult>}> : (index, index) -> i1
      %11:4 = "scf.if"(%10) ({
        %14 = "arith.constant"() <{value = 3 : i32}> : () -> i32
        %15 = "arith.constant"() <{value = 8 : i32}> : () -> i32
        %16 = "arith.constant"() <{value = -1.000000e+00 : f64}> : () -> f64
        %17:2 = "gpu.shuffle"(%6, %14, %15) <{mode = #gpu<shuffle_mode up>}> : (f64, i32, i32) -> (f64, i1)
        %18:2 = "gpu.shuffle"(%6, %14, %15) <{mode = #gpu<shuffle_mode down>}> : (f64, i32, i32) -> (f64, i1)
        %19:2 = "gpu.shuffle"(%6, %14, %15) <{mode = #gpu<shuffle_mode idx>}> : (f64, i32, i32) -> (f64, i1)
        %20:2 = "gpu.shuffle"(%6, %14, %15) <{mode = #gpu<shuffle_mode xor>}> : (f64, i32, i32) -> (f64, i1)
        %21 = "arith.select"(%17#1, %17#0, %16) : (i1, f64, f64) -> f64
        %22 = "arith.select"(%18#1, %18#0, %16) : (i1, f64, f64) -> f64
        "scf.yield"(%21, %22, %19#0, %20#0) : (f64, f64, f64, f64) -> ()
      }, {
        "scf.yield"(%6, %6, %6, %6) : (f64, f64, f64, f64) -> ()
      }) : (i1) -> (f64, f64, f64, f64)
      %12 = "vector.from_elements"(%7, %8, %11#0, %11#1, %11#2, %11#3) : (f64, f64, f64, f64, f64, f64) -> vector<6xf64>
      %13 = "arith.constant"() <{value = 0 : index}> : () -> index
      "vector.transfer_write"(%12, %arg4, %13, %5) <{in_bounds = [false], operandSegmentSizes = array<i32: 1, 1, 2, 0>, permutation_map = #map21}> : (vector<6xf64>, memref<6x?xf64>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "exchange", workgroup_attributions = 0 : i64} : () -> ()
    "gpu.func"() <{function_type = (i8, f32, index) -> ()}> ({
    ^bb0(%arg0: i8, %arg1: f32, %arg2: index):
      "gpu.printf"() <{format = "caf\C3\A9 {\22\0A"}> : () -> ()
      %0 = "math.isnan"(%arg1) <{fastmath = #arith.fastmath<none>}> : (f32) -> i1
      %1 = "math.erfc"(%arg1) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
      "gpu.printf"(%arg0, %1, %arg2, %0) <{format = "%d %.3f %ld %d\0A"}> : (i8, f32, index, i1) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "say", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) : () -> ()

