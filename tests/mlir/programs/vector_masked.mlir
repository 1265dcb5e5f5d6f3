// Masked loads and stores, and a gather.
// mlir-opt --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
func.func @pick(%table: memref<6xf32>, %at: memref<10xi32>, %out: memref<10xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  scf.parallel (%i) = (%c0) to (%c10) step (%c4) {
    %left = index.sub %c10, %i
    %mask = vector.create_mask %left : vector<4xi1>
    %far = arith.constant dense<1000> : vector<4xi32>
    %none = ub.poison : vector<4xf32>
    %places = vector.maskedload %at[%i], %mask, %far : memref<10xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
    %picked = vector.gather %table[%c0] [%places], %mask, %none : memref<6xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    %turned = math.atan %picked : vector<4xf32>
    vector.maskedstore %out[%i], %mask, %turned : memref<10xf32>, vector<4xi1>, vector<4xf32>
  }
  return
}
