#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
#map1 = affine_map<(d0)[s0] -> (d0 + s0)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<9x11xf32>, memref<3x3xf32>, memref<7x9xf32>) -> (), sym_name = "convolve"}> ({
  ^bb0(%arg13: memref<9x11xf32>, %arg14: memref<3x3xf32>, %arg15: memref<7x9xf32>):
    %24 = "arith.constant"() <{value = 0 : index}> : () -> index
    %25 = "arith.constant"() <{value = 7 : index}> : () -> index
    %26 = "arith.constant"() <{value = 1 : index}> : () -> index
    %27 = "arith.constant"() <{value = 9 : index}> : () -> index
    %28 = "arith.constant"() <{value = 3 : index}> : () -> index
    %29 = "arith.constant"() <{value = 4 : index}> : () -> index
    %30 = "arith.constant"() <{value = 2 : index}> : () -> index
    "gpu.launch_func"(%30, %28, %26, %29, %29, %26, %29, %24, %29, %26, %24, %25, %27, %arg13, %arg14, %arg15, %28) <{kernel = @convolve_kernel::@convolve_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 11, 0>}> : (index, index, index, index, index, index, index, index, index, index, index, index, index, memref<9x11xf32>, memref<3x3xf32>, memref<7x9xf32>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "convolve_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, index, index, index, index, index, memref<9x11xf32>, memref<3x3xf32>, memref<7x9xf32>, index) -> ()}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: index, %arg3: index, %arg4: index, %arg5: index, %arg6: index, %arg7: memref<9x11xf32>, %arg8: memref<3x3xf32>, %arg9: memref<7x9xf32>, %arg10: index):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %2 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %3 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index
      %4 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %5 = "affine.apply"(%arg2, %arg1, %1) <{map = #map}> : (index, index, index) -> index
      %6 = "affine.apply"(%arg3, %arg4, %2) <{map = #map}> : (index, index, index) -> index
      %7 = "affine.apply"(%arg3, %arg4, %3) <{map = #map}> : (index, index, index) -> index
      %8 = "arith.addi"(%6, %4) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %9 = "arith.addi"(%7, %5) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %10 = "arith.muli"(%6, %arg3) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %11 = "arith.addi"(%10, %4) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %12 = "arith.cmpi"(%11, %arg5) <{predicate = 6 : i64}> : (index, index) -> i1
      %13 = "arith.muli"(%7, %arg3) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %14 = "arith.addi"(%13, %5) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %15 = "arith.cmpi"(%14, %arg6) <{predicate = 6 : i64}> : (index, index) -> i1
      %16 = "arith.andi"(%12, %15) : (i1, i1) -> i1
      "scf.if"(%16) ({
        "scf.for"(%arg1, %arg10, %arg3) ({
        ^bb0(%arg11: index):
          "scf.for"(%arg1, %arg10, %arg3) ({
          ^bb0(%arg12: index):
            %17 = "affine.apply"(%arg11, %8) <{map = #map1}> : (index, index) -> index
            %18 = "affine.apply"(%arg12, %9) <{map = #map1}> : (index, index) -> index
            %19 = "memref.load"(%arg7, %17, %18) <{nontemporal = false}> : (memref<9x11xf32>, index, index) -> f32
            %20 = "memref.load"(%arg8, %arg11, %arg12) <{nontemporal = false}> : (memref<3x3xf32>, index, index) -> f32
            %21 = "memref.load"(%arg9, %8, %9) <{nontemporal = false}> : (memref<7x9xf32>, index, index) -> f32
            %22 = "arith.mulf"(%19, %20) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
            %23 = "arith.addf"(%21, %22) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
            "memref.store"(%23, %arg9, %8, %9) <{nontemporal = false}> : (f32, memref<7x9xf32>, index, index) -> ()
            "scf.yield"() : () -> ()
          }) : (index, index, index) -> ()
          "scf.yield"() : () -> ()
        }) : (index, index, index) -> ()
        "scf.yield"() : () -> ()
      }, {
      }) : (i1) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "convolve_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

