// Atomics at loaded indices, beside host code of other dialects.
// mlir-opt --scf-forall-to-parallel --scf-parallel-loop-tiling="parallel-loop-tile-sizes=8 no-min-max-bounds=true" --gpu-map-parallel-loops --convert-parallel-loops-to-gpu --gpu-kernel-outlining --canonicalize
llvm.func @report(i64)
func.func @peaks(%bins: memref<20xi32>, %values: memref<20xf32>, %peaks: memref<4xf32>) {
  scf.forall (%i) in (20) {
    %bin = memref.load %bins[%i] : memref<20xi32>
    %value = memref.load %values[%i] : memref<20xf32>
    %at = index.castu %bin : i32 to index
    %old = memref.atomic_rmw maximumf %value, %peaks[%at] : (f32, memref<4xf32>) -> f32
  }
  %count = llvm.mlir.constant(20 : i64) : i64
  llvm.call @report(%count) : (i64) -> ()
  vector.print str "done {"
  return
}
