#map = affine_map<()[s0, s1, s2] -> (s0 * s2 + s1)>
module attributes {gpu.container_module} {
  llvm.func @report(i64)
  func.func @peaks(%arg0: memref<20xi32>, %arg1: memref<20xf32>, %arg2: memref<4xf32>) {
    %0 = llvm.mlir.constant(20 : i64) : i64
    %c0 = arith.constant 0 : index
    %c20 = arith.constant 20 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c3 = arith.constant 3 : index
    gpu.launch_func  @peaks_kernel::@peaks_kernel blocks in (%c3, %c1, %c1) threads in (%c8, %c1, %c1)  args(%c8 : index, %c0 : index, %c1 : index, %c0 : index, %c20 : index, %arg0 : memref<20xi32>, %arg1 : memref<20xf32>, %arg2 : memref<4xf32>)
    llvm.call @report(%0) : (i64) -> ()
    vector.print str "done {"
    return
  }
  gpu.module @peaks_kernel {
    gpu.func @peaks_kernel(%arg0: index, %arg1: index, %arg2: index, %arg3: index, %arg4: index, %arg5: memref<20xi32>, %arg6: memref<20xf32>, %arg7: memref<4xf32>) kernel {
      %block_id_x = gpu.block_id  x
      %thread_id_x = gpu.thread_id  x
      %0 = affine.apply #map()[%arg0, %arg1, %block_id_x]
      %1 = affine.apply #map()[%arg2, %arg3, %thread_id_x]
      %2 = arith.addi %1, %0 : index
      %3 = arith.muli %1, %arg2 : index
      %4 = arith.addi %3, %0 : index
      %5 = arith.cmpi ult, %4, %arg4 : index
      scf.if %5 {
        %6 = memref.load %arg5[%2] : memref<20xi32>
        %7 = memref.load %arg6[%2] : memref<20xf32>
        %8 = index.castu %6 : i32 to index
        %9 = memref.atomic_rmw maximumf %7, %arg7[%8] : (f32, memref<4xf32>) -> f32
      }
      gpu.return
    }
  }
}

