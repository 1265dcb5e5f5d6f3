#map = affine_map<(d0)[s0, s1] -> ((d0 - s0) ceildiv s1)>
#map1 = affine_map<(d0)[s0, s1] -> (d0 * s0 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> (), sym_name = "add"}> ({
  ^bb0(%arg5: memref<?x?xf32>, %arg6: memref<?x?xf32>, %arg7: memref<?x?xf32>):
    %17 = "arith.constant"() <{value = 1 : index}> : () -> index
    %18 = "arith.constant"() <{value = 0 : index}> : () -> index
    %19 = "memref.dim"(%arg5, %18) : (memref<?x?xf32>, index) -> index
    %20 = "memref.dim"(%arg5, %17) : (memref<?x?xf32>, index) -> index
    %21 = "arith.constant"() <{value = 1 : index}> : () -> index
    %22 = "affine.apply"(%19, %18, %17) <{map = #map}> : (index, index, index) -> index
    %23 = "affine.apply"(%20, %18, %17) <{map = #map}> : (index, index, index) -> index
    "gpu.launch_func"(%22, %23, %21, %21, %21, %21, %17, %18, %arg5, %arg6, %arg7) <{kernel = @add_kernel::@add_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 5, 0>}> : (index, index, index, index, index, index, index, index, memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "add_kernel"}> ({
    "gpu.func"() <{function_type = (index, index, memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: index, %arg2: memref<?x?xf32>, %arg3: memref<?x?xf32>, %arg4: memref<?x?xf32>):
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
      %12 = "affine.apply"(%0, %arg0, %arg1) <{map = #map1}> : (index, index, index) -> index
      %13 = "affine.apply"(%1, %arg0, %arg1) <{map = #map1}> : (index, index, index) -> index
      %14 = "memref.load"(%arg2, %12, %13) <{nontemporal = false}> : (memref<?x?xf32>, index, index) -> f32
      %15 = "memref.load"(%arg3, %12, %13) <{nontemporal = false}> : (memref<?x?xf32>, index, index) -> f32
      %16 = "arith.addf"(%14, %15) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "memref.store"(%16, %arg4, %12, %13) <{nontemporal = false}> : (f32, memref<?x?xf32>, index, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "add_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

