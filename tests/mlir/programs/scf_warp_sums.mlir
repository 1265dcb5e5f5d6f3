// Shuffles in a loop, and a reduction over the block.
// mlir-opt --gpu-launch-sink-index-computations --gpu-kernel-outlining
func.func @sums(%a: memref<64xi32>, %warps: memref<2xi32>, %most: memref<64xi32>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%t, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %x = memref.load %a[%t] : memref<64xi32>
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %last, %sum = scf.while (%step = %one, %so_far = %x) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi slt, %step, %width : i32
      scf.condition(%more) %step, %so_far : i32, i32
    } do {
    ^bb0(%step: i32, %so_far: i32):
      %other, %valid = gpu.shuffle xor %so_far, %step, %width : i32
      %next = arith.addi %so_far, %other : i32
      %wider = arith.shli %step, %one : i32
      scf.yield %wider, %next : i32, i32
    }
    %lanes = index.constant 32
    %warp = index.divu %t, %lanes
    memref.store %sum, %warps[%warp] : memref<2xi32>
    %largest = gpu.all_reduce maxsi %x uniform {} : (i32) -> i32
    memref.store %largest, %most[%t] : memref<64xi32>
    gpu.terminator
  }
  return
}
