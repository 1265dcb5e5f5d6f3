// Subviews that have been expanded to offsets and strides.
// mlir-opt --expand-strided-metadata --convert-linalg-to-loops --gpu-launch-sink-index-computations --gpu-kernel-outlining --canonicalize
func.func @odd_columns(%a: memref<4x?xf16>, %b: memref<4x3xf16>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  gpu.launch blocks(%i, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    %from = memref.subview %a[%i, 1] [1, 3] [1, 2] : memref<4x?xf16> to memref<3xf16, strided<[2], offset: ?>>
    %to = memref.subview %b[%i, 0] [1, 3] [1, 1] : memref<4x3xf16> to memref<3xf16, strided<[1], offset: ?>>
    linalg.copy ins(%from : memref<3xf16, strided<[2], offset: ?>>) outs(%to : memref<3xf16, strided<[1], offset: ?>>)
    gpu.terminator
  }
  return
}
