// Whole vectors, loaded and stored.
// mlir-opt --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @axpy(%alpha: f32, %x: memref<16xf32>, %y: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  scf.parallel (%i) = (%c0) to (%c16) step (%c4) {
    %alphas = vector.broadcast %alpha : f32 to vector<4xf32>
    %p = vector.load %x[%i] : memref<16xf32>, vector<4xf32>
    %q = vector.load %y[%i] : memref<16xf32>, vector<4xf32>
    %r = vector.fma %alphas, %p, %q : vector<4xf32>
    vector.store %r, %y[%i] : memref<16xf32>, vector<4xf32>
  }
  return
}
