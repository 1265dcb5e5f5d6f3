#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
"builtin.module"() ({
  "llvm.func"() <{CConv = #llvm.cconv<ccc>, function_type = !llvm.func<void (i64)>, linkage = #llvm.linkage<external>, sym_name = "report", unnamed_addr = 0 : i64, visibility_ = 0 : i64}> ({
  }) : () -> ()
  "func.func"() <{function_type = (memref<20xi32>, memref<20xf32>, memref<4xf32>) -> (), sym_name = "peaks"}> ({
  ^bb0(%arg8: memref<20xi32>, %arg9: memref<20xf32>, %arg10: memref<4xf32>):
    %12 = "llvm.mlir.constant"() <{value = 20 : i64}> : () -> i64
    %13 = "arith.constant"() <{value = 0 : index}> : () -> index
    %14 = "arith.constant"() <{value = 20 : index}> : () -> index
    %15 = "arith.constant"() <{value = 1 : index}> : () -> index
    %16 = "arith.constant"() <{value = 8 : index}> : () -> index
    %17 = "arith.constant"() <{value = 3 : index}> : () -> index
    "gpu.launch_func"(%17, %15, %15, %16, %15, %15, %16, %13, %15, %13, %14, %arg8, %arg9, %arg10) <{kernel = @peaks_kernel::@peaks_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 8, 0>}> : (index, index, index, index, index, index, index, index, index, index, index, memref<20xi32>, memref<20xf32>, memref<4xf32>) -> ()
    "llvm.call"(%12) <{CConv = #llvm.cconv<ccc>, TailCallKind = #llvm.tailcallkind<none>, callee = @report, fastmathFlags = #llvm.fastmath<none>, op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: 1, 0>}> : (i64) -> ()
    "vector.print"() <{punctuation = #vector.punctuation<newline>, stringLiteral = "done {"}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "peaks_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, index, index, index, memref<20xi32>, memref<20xf32>, memref<4xf32>) -> ()}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: index, %arg3: index, %arg4: index, %arg5: memref<20xi32>, %arg6: memref<20xf32>, %arg7: memref<4xf32>):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index
      %1 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %2 = "affine.apply"(%arg0, %arg1, %0) <{map = #map}> : (index, index, index) -> index
      %3 = "affine.apply"(%arg2, %arg3, %1) <{map = #map}> : (index, index, index) -> index
      %4 = "arith.addi"(%3, %2) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %5 = "arith.muli"(%3, %arg2) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %6 = "arith.addi"(%5, %2) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %7 = "arith.cmpi"(%6, %arg4) <{predicate = 6 : i64}> : (index, index) -> i1
      "scf.if"(%7) ({
        %8 = "memref.load"(%arg5, %4) : (memref<20xi32>, index) -> i32
        %9 = "memref.load"(%arg6, %4) : (memref<20xf32>, index) -> f32
        %10 = "index.castu"(%8) : (i32) -> index
        %11 = "memref.atomic_rmw"(%9, %arg7, %10) <{kind = 3 : i64}> : (f32, memref<4xf32>, index) -> f32
        "scf.yield"() : () -> ()
      }, {
      }) : (i1) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "peaks_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

