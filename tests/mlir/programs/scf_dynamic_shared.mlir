// Two views that are carved from dynamic shared memory.
// mlir-opt --gpu-launch-sink-index-computations --gpu-kernel-outlining
!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<8xf32, #gpu.address_space<workgroup>>
func.func @reverse(%a: memref<8xf32>, %b: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %size = arith.constant 64 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%t, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) dynamic_shared_memory_size %size {
    %bytes = gpu.dynamic_shared_memory : !bytes
    %values = memref.view %bytes[%c0][] : !bytes to !tile
    %squares = memref.view %bytes[%c32][] : !bytes to !tile
    %x = memref.load %a[%t] : memref<8xf32>
    %square = arith.mulf %x, %x : f32
    memref.store %x, %values[%t] : !tile
    memref.store %square, %squares[%t] : !tile
    gpu.barrier
    %mirror = arith.subi %c7, %t : index
    %p = memref.load %values[%mirror] : !tile
    %q = memref.load %squares[%t] : !tile
    %sum = arith.addf %p, %q : f32
    memref.store %sum, %b[%t] : memref<8xf32>
    gpu.terminator
  }
  return
}
