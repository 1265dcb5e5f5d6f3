// Transfers down a column, with a vector that a loop carries.
// mlir-opt --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @norms(%a: memref<10x3xf32>, %norms: memref<3xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  scf.parallel (%j) = (%c0) to (%c3) step (%c1) {
    %zero = arith.constant 0.0 : f32
    %zeros = arith.constant dense<0.0> : vector<4xf32>
    %sums = scf.for %i = %c0 to %c10 step %c4 iter_args(%so_far = %zeros) -> vector<4xf32> {
      %x = vector.transfer_read %a[%i, %j], %zero {permutation_map = affine_map<(i, j) -> (i)>} : memref<10x3xf32>, vector<4xf32>
      %next = vector.fma %x, %x, %so_far : vector<4xf32>
      scf.yield %next : vector<4xf32>
    }
    %sum = vector.reduction <add>, %sums : vector<4xf32> into f32
    %norm = math.sqrt %sum : f32
    memref.store %norm, %norms[%j] : memref<3xf32>
  }
  return
}
