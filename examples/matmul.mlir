// C = A * B in 16 x 16 tiles, for any M, K and N. Launch 16 x 16 threads for each tile of C.
// Each memref is passed as a pointer and its two sizes: (A, M, K, B, K, N, C, M, N).
gpu.module @kernels {
  gpu.func @matmul(%A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>)
      workgroup(%tileA: memref<16x16xf32, 3>, %tileB: memref<16x16xf32, 3>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %zero = arith.constant 0.0 : f32
    %M = memref.dim %A, %c0 : memref<?x?xf32>
    %K = memref.dim %A, %c1 : memref<?x?xf32>
    %N = memref.dim %B, %c1 : memref<?x?xf32>
    %tx = gpu.thread_id x
    %ty = gpu.thread_id y
    %column = gpu.global_id x
    %row = gpu.global_id y
    %has_row = arith.cmpi slt, %row, %M : index
    %has_column = arith.cmpi slt, %column, %N : index

    %total = scf.for %start = %c0 to %K step %c16 iter_args(%so_far = %zero) -> (f32) {
      %ka = arith.addi %start, %tx : index
      %has_ka = arith.cmpi slt, %ka, %K : index
      %has_a = arith.andi %has_row, %has_ka : i1
      %a = scf.if %has_a -> (f32) {
        %value = memref.load %A[%row, %ka] : memref<?x?xf32>
        scf.yield %value : f32
      } else {
        scf.yield %zero : f32
      }
      %kb = arith.addi %start, %ty : index
      %has_kb = arith.cmpi slt, %kb, %K : index
      %has_b = arith.andi %has_kb, %has_column : i1
      %b = scf.if %has_b -> (f32) {
        %value = memref.load %B[%kb, %column] : memref<?x?xf32>
        scf.yield %value : f32
      } else {
        scf.yield %zero : f32
      }
      memref.store %a, %tileA[%ty, %tx] : memref<16x16xf32, 3>
      memref.store %b, %tileB[%ty, %tx] : memref<16x16xf32, 3>
      gpu.barrier

      %sum = scf.for %k = %c0 to %c16 step %c1 iter_args(%partial = %so_far) -> (f32) {
        %x = memref.load %tileA[%ty, %k] : memref<16x16xf32, 3>
        %y = memref.load %tileB[%k, %tx] : memref<16x16xf32, 3>
        %next = math.fma %x, %y, %partial : f32
        scf.yield %next : f32
      }
      gpu.barrier
      scf.yield %sum : f32
    }

    %has_c = arith.andi %has_row, %has_column : i1
    scf.if %has_c {
      memref.store %total, %C[%row, %column] : memref<?x?xf32>
    }
    gpu.return
  }
}
