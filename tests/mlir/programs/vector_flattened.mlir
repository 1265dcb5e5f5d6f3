// Vectors that span the rows of a memref, once its collapse has been folded away.
// mlir-opt --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --fold-memref-alias-ops --gpu-kernel-outlining --canonicalize
func.func @flatten(%a: memref<4x3xf32>, %b: memref<12xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  scf.parallel (%i) = (%c0) to (%c12) step (%c4) {
    %flat = memref.collapse_shape %a [[0, 1]] : memref<4x3xf32> into memref<12xf32>
    %v = vector.load %flat[%i] : memref<12xf32>, vector<4xf32>
    vector.store %v, %b[%i] : memref<12xf32>, vector<4xf32>
  }
  return
}
