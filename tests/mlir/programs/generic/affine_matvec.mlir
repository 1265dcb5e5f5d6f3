#map = affine_map<(d0)[s0] -> (-d0 + s0 - 1)>
#map1 = affine_map<() -> (0)>
#map2 = affine_map<()[s0] -> (s0)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<5x?xf32>, memref<?xf32>, memref<5xf32>, index) -> (), sym_name = "matvec"}> ({
  ^bb0(%arg7: memref<5x?xf32>, %arg8: memref<?xf32>, %arg9: memref<5xf32>, %arg10: index):
    %18 = "arith.constant"() <{value = 0 : index}> : () -> index
    %19 = "arith.constant"() <{value = 5 : index}> : () -> index
    %20 = "arith.subi"(%19, %18) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %21 = "arith.constant"() <{value = 1 : index}> : () -> index
    %22 = "arith.constant"() <{value = 1 : index}> : () -> index
    "gpu.launch_func"(%20, %22, %22, %22, %22, %22, %18, %arg7, %arg8, %arg10, %arg9) <{kernel = @matvec_kernel::@matvec_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 5, 0>}> : (index, index, index, index, index, index, index, memref<5x?xf32>, memref<?xf32>, index, memref<5xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "matvec_kernel"}> ({
    "gpu.func"() <{function_type = (index, memref<5x?xf32>, memref<?xf32>, index, memref<5xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: index, %arg1: memref<5x?xf32>, %arg2: memref<?xf32>, %arg3: index, %arg4: memref<5xf32>):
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
      %12 = "arith.addi"(%arg0, %0) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %13 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32
      %14 = "affine.for"(%arg3, %13) <{lowerBoundMap = #map1, operandSegmentSizes = array<i32: 0, 1, 1>, step = 1 : index, upperBoundMap = #map2}> ({
      ^bb0(%arg5: index, %arg6: f32):
        %15 = "memref.load"(%arg1, %12, %arg5) : (memref<5x?xf32>, index, index) -> f32
        %16 = "affine.load"(%arg2, %arg5, %arg3) <{map = #map}> : (memref<?xf32>, index, index) -> f32
        %17 = "math.fma"(%15, %16, %arg6) <{fastmath = #arith.fastmath<none>}> : (f32, f32, f32) -> f32
        "affine.yield"(%17) : (f32) -> ()
      }) : (index, f32) -> f32
      "memref.store"(%14, %arg4, %12) : (f32, memref<5xf32>, index) -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "matvec_kernel", workgroup_attributions = 0 : i64} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()

