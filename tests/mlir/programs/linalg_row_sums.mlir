// A vectorised reduction.
// mlir-opt --transform-interpreter --canonicalize --cse --gpu-launch-sink-index-computations --gpu-kernel-outlining
module attributes {transform.with_named_sequence} {
  func.func @sums(%a: memref<3x8xi32>, %sums: memref<3xi32>) {
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    gpu.launch blocks(%i, %by, %bz) in (%gx = %c3, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %row = memref.subview %a[%i, 0] [1, 8] [1, 1] : memref<3x8xi32> to memref<8xi32, strided<[1], offset: ?>>
      %sum = memref.subview %sums[%i] [1] [1] : memref<3xi32> to memref<i32, strided<[], offset: ?>>
      linalg.reduce { arith.addi } ins(%row : memref<8xi32, strided<[1], offset: ?>>) outs(%sum : memref<i32, strided<[], offset: ?>>) dimensions = [0]
      gpu.terminator
    }
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %reduce = transform.structured.match ops{["linalg.reduce"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.structured.vectorize %reduce : !transform.any_op
    transform.yield
  }
}
