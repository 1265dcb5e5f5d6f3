// What pipelines leave in a kernel when they stop early, and constants that are printed as bits.
// mlir-opt --mlir-print-elementsattrs-with-hex-if-larger=8
!grid = memref<3x4xindex>
!turned = memref<4x3xindex, strided<[1, 4]>>
gpu.module @m {
  memref.global constant @limits : memref<2xf32> = dense<[0x7F800000, 123456792.0]>
  memref.global "private" @scratch : memref<1xf32, #gpu.address_space<workgroup>>

  gpu.func @constants(%floats: memref<6xf32>, %halves: memref<2xbf16>, %bits: memref<10xi1>) kernel {
    %limits = memref.get_global @limits : memref<2xf32>
    %scratch = memref.get_global @scratch : memref<1xf32, #gpu.address_space<workgroup>>
    %both = affine.vector_load %limits[0] : memref<2xf32>, vector<2xf32>
    affine.vector_store %both, %floats[0] : memref<6xf32>, vector<2xf32>
    %least = arith.constant dense<0xFF800000> : vector<4xf32>
    affine.vector_store %least, %floats[2] : memref<6xf32>, vector<4xf32>
    %pair = arith.constant dense<[0xFF80, 1.5]> : vector<2xbf16>
    affine.vector_store %pair, %halves[0] : memref<2xbf16>, vector<2xbf16>
    %mask = arith.constant dense<[1, 1, 0, 1, 0, 0, 0, 0, 0, 1]> : vector<10xi1>
    affine.vector_store %mask, %bits[0] : memref<10xi1>, vector<10xi1>
    gpu.return
  }

  gpu.func @loops(%n: index, %a: !grid, %b: !grid, %out: memref<2xi64>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    scf.forall (%at) in (12) {
      %i:2 = affine.delinearize_index %at into (3, %n) : index, index
      %back = affine.linearize_index disjoint [%i#1, %i#0] by (3) : index
      memref.store %back, %a[%i#0, %i#1] : !grid
    } {mapping = [#gpu.thread<x>]}
    %turned = memref.transpose %b (i, j) -> (j, i) : !grid to !turned
    scf.forall (%i, %j) = (1, %c0) to (%n, 3) step (2, 1) {
      memref.store %i, %turned[%i, %j] : !turned
    }
    %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c3, %n) step (%c1, %c1) init (%c3) -> index {
      %v = memref.load %a[%i, %j] : !grid
      scf.reduce(%v : index) {
      ^bb0(%x: index, %y: index):
        %z = arith.addi %x, %y : index
        scf.reduce.return %z : index
      }
    }
    %word = arith.index_cast %sum : index to i64
    affine.store %word, %out[0] : memref<2xi64>
    %most = affine.parallel (%i, %j) = (0, max(0, symbol(%n) - 3)) to (3, min(9, symbol(%n) - 1))
        step (2, 1) reduce ("maxs") -> (si64) {
      %v = affine.load %a[%i, %j] : !grid
      %w = index.casts %v : index to si64
      affine.yield %w : si64
    }
    %index = index.casts %most : si64 to index
    %plain = arith.index_cast %index : index to i64
    affine.store %plain, %out[1] : memref<2xi64>
    %no = arith.constant false
    scf.while : () -> () { scf.condition(%no) } do { scf.yield }
    cf.cond_br %no weights([1, 9]), ^done, ^done
  ^done:
    gpu.return
  }

  gpu.func @products(%in: memref<2x3xi8>, %out: memref<5x6xi32>) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : i32
    %m = vector.load %in[%c0, %c0] : memref<2x3xi8>, vector<2x3xi8>
    %wide = arith.extsi %m : vector<2x3xi8> to vector<2x3xi32>
    %kept = memref.alloca() : memref<vector<2x3xi32>>
    memref.store %wide, %kept[] : memref<vector<2x3xi32>>
    %rows = vector.type_cast %kept : memref<vector<2x3xi32>> to memref<2xvector<3xi32>>
    %x = memref.load %rows[%c0] : memref<2xvector<3xi32>>
    %y = vector.load %rows[%c1] : memref<2xvector<3xi32>>, vector<3xi32>
    %mixed = vector.interleave %x, %y : vector<3xi32> -> vector<6xi32>
    affine.vector_store %mixed, %out[0, 0] : memref<5x6xi32>, vector<6xi32>
    %even, %odd = vector.deinterleave %mixed : vector<6xi32> -> vector<3xi32>
    %scaled = vector.outerproduct %odd, %c5, %even : vector<3xi32>, i32
    vector.store %scaled, %rows[%c0] : memref<2xvector<3xi32>>, vector<3xi32>
    %again = memref.load %kept[] : memref<vector<2x3xi32>>
    affine.vector_store %again, %out[1, 0] : memref<5x6xi32>, vector<2x3xi32>
    %table = vector.outerproduct %x, %y : vector<3xi32>, vector<3xi32>
    %most = vector.outerproduct %y, %y, %table {kind = #vector.kind<maxsi>} : vector<3xi32>, vector<3xi32>
    affine.vector_store %most, %out[1, 3] : memref<5x6xi32>, vector<3x3xi32>
    %squares = vector.contract {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>],
      iterator_types = ["reduction", "reduction"]
    } %m, %m, %c5 : vector<2x3xi8>, vector<2x3xi8> into i32
    affine.store %squares, %out[4, 0] : memref<5x6xi32>
    gpu.return
  }

  gpu.func @warps(%in: memref<?xf32>, %sums: memref<?xf32>, %peaks: memref<?xf32>) kernel {
    %i = gpu.thread_id x
    %v = memref.load %in[%i] : memref<?xf32>
    %sum = gpu.subgroup_reduce add %v uniform : (f32) -> f32
    memref.store %sum, %sums[%i] : memref<?xf32>
    %peak = gpu.subgroup_reduce maxnumf %v cluster(size = 4, stride = 2) : (f32) -> f32
    memref.store %peak, %peaks[%i] : memref<?xf32>
    gpu.return
  }
}
