"builtin.module"() ({
  "func.func"() <{function_type = (memref<8xf32>, memref<8xf32>) -> (), sym_name = "reverse"}> ({
  ^bb0(%arg2: memref<8xf32>, %arg3: memref<8xf32>):
    %24 = "arith.constant"() <{value = 0 : index}> : () -> index
    %25 = "arith.constant"() <{value = 1 : index}> : () -> index
    %26 = "arith.constant"() <{value = 7 : index}> : () -> index
    %27 = "arith.constant"() <{value = 8 : index}> : () -> index
    %28 = "arith.constant"() <{value = 32 : index}> : () -> index
    %29 = "arith.constant"() <{value = 64 : i32}> : () -> i32
    "gpu.launch_func"(%25, %25, %25, %27, %25, %25, %29, %arg2, %arg3) <{kernel = @reverse_kernel::@reverse_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 2, 0>}> : (index, index, index, index, index, index, i32, memref<8xf32>, memref<8xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "reverse_kernel"}> ({
    "gpu.func"() <{function_type = (memref<8xf32>, memref<8xf32>) -> (), known_block_size = array<i32: 8, 1, 1>, known_grid_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: memref<8xf32>, %arg1: memref<8xf32>):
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
      %12 = "arith.constant"() <{value = 0 : index}> : () -> index
      %13 = "arith.constant"() <{value = 32 : index}> : () -> index
      %14 = "arith.constant"() <{value = 7 : index}> : () -> index
      %15 = "gpu.dynamic_shared_memory"() : () -> memref<?xi8, #gpu.address_space<workgroup>>
      %16 = "memref.view"(%15, %12) : (memref<?xi8, #gpu.address_space<workgroup>>, index) -> memref<8xf32, #gpu.address_space<workgroup>>
      %17 = "memref.view"(%15, %13) : (memref<?xi8, #gpu.address_space<workgroup>>, index) -> memref<8xf32, #gpu.address_space<workgroup>>
      %18 = "memref.load"(%arg0, %3) : (memref<8xf32>, index) -> f32
      %19 = "arith.mulf"(%18, %18) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "memref.store"(%18, %16, %3) : (f32, memref<8xf32, #gpu.address_space<workgroup>>, index) -> ()
      "memref.store"(%19, %17, %3) : (f32, memref<8xf32, #gpu.address_space<workgroup>>, index) -> ()
      "gpu.barrier"() : () -> ()
      %20 = "arith.subi"(%14, %3) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %21 = "memref.load"(%16, %20) : (memref<8xf32, #gpu.address_space<workgroup>>, index) -> f32
      %22 = "memref.load"(%17, %3) : (memref<8xf32, #gpu.address_space<workgroup>>, index) -> f32
      %23 = "arith.addf"(%21, %22) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "memref.store"(%23, %arg1, %3) : (f32, memref<8xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "reverse_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

