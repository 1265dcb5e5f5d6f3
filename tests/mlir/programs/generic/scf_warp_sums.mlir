"builtin.module"() ({
  "func.func"() <{function_type = (memref<64xi32>, memref<2xi32>, memref<64xi32>) -> (), sym_name = "sums"}> ({
  ^bb0(%arg7: memref<64xi32>, %arg8: memref<2xi32>, %arg9: memref<64xi32>):
    %23 = "arith.constant"() <{value = 1 : index}> : () -> index
    %24 = "arith.constant"() <{value = 64 : index}> : () -> index
    "gpu.launch_func"(%23, %23, %23, %24, %23, %23, %arg7, %arg8, %arg9) <{kernel = @sums_kernel::@sums_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 3, 0>}> : (index, index, index, index, index, index, memref<64xi32>, memref<2xi32>, memref<64xi32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "sums_kernel"}> ({
    "gpu.func"() <{function_type = (memref<64xi32>, memref<2xi32>, memref<64xi32>) -> (), known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: memref<64xi32>, %arg1: memref<2xi32>, %arg2: memref<64xi32>):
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
      %12 = "memref.load"(%arg0, %3) : (memref<64xi32>, index) -> i32
      %13 = "arith.constant"() <{value = 1 : i32}> : () -> i32
      %14 = "arith.constant"() <{value = 32 : i32}> : () -> i32
      %15:2 = "scf.while"(%13, %12) ({
      ^bb0(%arg5: i32, %arg6: i32):
        %22 = "arith.cmpi"(%arg5, %14) <{predicate = 2 : i64}> : (i32, i32) -> i1
        "scf.condition"(%22, %arg5, %arg6) : (i1, i32, i32) -> ()
      }, {
      ^bb0(%arg3: i32, %arg4: i32):
        %19:2 = "gpu.shuffle"(%arg4, %arg3, %14) <{mode = #gpu<shuffle_mode xor>}> : (i32, i32, i32) -> (i32, i1)
        %20 = "arith.addi"(%arg4, %19#0) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
        %21 = "arith.shli"(%arg3, %13) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
        "scf.yield"(%21, %20) : (i32, i32) -> ()
      }) : (i32, i32) -> (i32, i32)
      %16 = "index.constant"() <{value = 32 : index}> : () -> index
      %17 = "index.divu"(%3, %16) : (index, index) -> index
      "memref.store"(%15#1, %arg1, %17) : (i32, memref<2xi32>, index) -> ()
      %18 = "gpu.all_reduce"(%12) <{op = #gpu<all_reduce_op maxsi>, uniform}> ({
      }) : (i32) -> i32
      "memref.store"(%18, %arg2, %3) : (i32, memref<64xi32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "sums_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

