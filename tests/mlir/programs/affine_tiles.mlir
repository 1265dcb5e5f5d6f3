// Tiled loops, with min and max in their bounds, a condition, mod and floordiv.
// mlir-opt --gpu-kernel-outlining
#even = affine_set<(d0) : (d0 mod 2 == 0, d0 - 2 >= 0)>
func.func @shuffle(%a: memref<3x4xi32>, %b: memref<11xi32>) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    affine.for %tile = 0 to 11 step 4 {
      affine.for %i = max affine_map<(d0) -> (d0, 1)>(%tile) to min affine_map<(d0) -> (d0 + 4, 11)>(%tile) {
        %value = affine.if #even(%i) -> i32 {
          %picked = affine.load %a[%i floordiv 4, (%i - 7) mod 4] : memref<3x4xi32>
          affine.yield %picked : i32
        } else {
          %least = affine.max affine_map<(d0) -> (d0 ceildiv 3, 2)>(%i)
          %number = index.casts %least : index to i32
          affine.yield %number : i32
        }
        affine.store %value, %b[%i] : memref<11xi32>
      }
    }
    gpu.terminator
  }
  return
}
