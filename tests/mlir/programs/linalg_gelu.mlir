// Double-precision math, with a broadcast operand.
// mlir-opt --convert-linalg-to-parallel-loops --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
#whole = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @gelu(%x: memref<3x5xf64>, %bias: memref<5xf64>, %y: memref<3x5xf64>) {
  linalg.generic {indexing_maps = [#whole, #column, #whole], iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias : memref<3x5xf64>, memref<5xf64>) outs(%y : memref<3x5xf64>) {
  ^bb0(%a: f64, %b: f64, %old: f64):
    %half = arith.constant 0.5 : f64
    %one = arith.constant 1.0 : f64
    %sum = arith.addf %a, %b : f64
    %root = math.sqrt %half : f64
    %scaled = arith.mulf %sum, %root : f64
    %erf = math.erf %scaled : f64
    %gate = arith.addf %erf, %one : f64
    %gated = arith.mulf %sum, %gate : f64
    %result = arith.mulf %gated, %half : f64
    linalg.yield %result : f64
  }
  return
}
