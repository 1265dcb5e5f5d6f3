#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> ()>
module {
  gpu.module @m {
    memref.global constant @limits : memref<2xf32> = dense<[0x7F800000, 0x4CEB79A3]>
    memref.global "private" @scratch : memref<1xf32, #gpu.address_space<workgroup>>
    gpu.func @constants(%arg0: memref<6xf32>, %arg1: memref<2xbf16>, %arg2: memref<10xi1>) kernel {
      %0 = memref.get_global @limits : memref<2xf32>
      %1 = memref.get_global @scratch : memref<1xf32, #gpu.address_space<workgroup>>
      %2 = affine.vector_load %0[0] : memref<2xf32>, vector<2xf32>
      affine.vector_store %2, %arg0[0] : memref<6xf32>, vector<2xf32>
      %cst = arith.constant dense<0xFF800000> : vector<4xf32>
      affine.vector_store %cst, %arg0[2] : memref<6xf32>, vector<4xf32>
      %cst_0 = arith.constant dense<[0xFF80, 1.500000e+00]> : vector<2xbf16>
      affine.vector_store %cst_0, %arg1[0] : memref<2xbf16>, vector<2xbf16>
      %cst_1 = arith.constant dense<"0x0B02"> : vector<10xi1>
      affine.vector_store %cst_1, %arg2[0] : memref<10xi1>, vector<10xi1>
      gpu.return
    }
    gpu.func @loops(%arg0: index, %arg1: memref<3x4xindex>, %arg2: memref<3x4xindex>, %arg3: memref<2xi64>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      scf.forall (%arg4) in (12) {
        %5:2 = affine.delinearize_index %arg4 into (3, %arg0) : index, index
        %6 = affine.linearize_index disjoint [%5#1, %5#0] by (3) : index
        memref.store %6, %arg1[%5#0, %5#1] : memref<3x4xindex>
      } {mapping = [#gpu.thread<x>]}
      %transpose = memref.transpose %arg2 (d0, d1) -> (d1, d0) : memref<3x4xindex> to memref<4x3xindex, strided<[1, 4]>>
      scf.forall (%arg4, %arg5) = (1, %c0) to (%arg0, 3) step (2, 1) {
        memref.store %arg4, %transpose[%arg4, %arg5] : memref<4x3xindex, strided<[1, 4]>>
      }
      %0 = scf.parallel (%arg4, %arg5) = (%c0, %c1) to (%c3, %arg0) step (%c1, %c1) init (%c3) -> index {
        %5 = memref.load %arg1[%arg4, %arg5] : memref<3x4xindex>
        scf.reduce(%5 : index) {
        ^bb0(%arg6: index, %arg7: index):
          %6 = arith.addi %arg6, %arg7 : index
          scf.reduce.return %6 : index
        }
      }
      %1 = arith.index_cast %0 : index to i64
      affine.store %1, %arg3[0] : memref<2xi64>
      %2 = affine.parallel (%arg4, %arg5) = (0, max(0, symbol(%arg0) - 3)) to (3, min(9, symbol(%arg0) - 1)) step (2, 1) reduce ("maxs") -> (si64) {
        %5 = affine.load %arg1[%arg4, %arg5] : memref<3x4xindex>
        %6 = index.casts %5 : index to si64
        affine.yield %6 : si64
      }
      %3 = index.casts %2 : si64 to index
      %4 = arith.index_cast %3 : index to i64
      affine.store %4, %arg3[1] : memref<2xi64>
      %false = arith.constant false
      scf.while : () -> () {
        scf.condition(%false)
      } do {
        scf.yield
      }
      cf.cond_br %false weights([1, 9]), ^bb1, ^bb1
    ^bb1:  // 2 preds: ^bb0, ^bb0
      gpu.return
    }
    gpu.func @products(%arg0: memref<2x3xi8>, %arg1: memref<5x6xi32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c5_i32 = arith.constant 5 : i32
      %0 = vector.load %arg0[%c0, %c0] : memref<2x3xi8>, vector<2x3xi8>
      %1 = arith.extsi %0 : vector<2x3xi8> to vector<2x3xi32>
      %alloca = memref.alloca() : memref<vector<2x3xi32>>
      memref.store %1, %alloca[] : memref<vector<2x3xi32>>
      %2 = vector.type_cast %alloca : memref<vector<2x3xi32>> to memref<2xvector<3xi32>>
      %3 = memref.load %2[%c0] : memref<2xvector<3xi32>>
      %4 = vector.load %2[%c1] : memref<2xvector<3xi32>>, vector<3xi32>
      %5 = vector.interleave %3, %4 : vector<3xi32> -> vector<6xi32>
      affine.vector_store %5, %arg1[0, 0] : memref<5x6xi32>, vector<6xi32>
      %res1, %res2 = vector.deinterleave %5 : vector<6xi32> -> vector<3xi32>
      %6 = vector.outerproduct %res2, %c5_i32, %res1 {kind = #vector.kind<add>} : vector<3xi32>, i32
      vector.store %6, %2[%c0] : memref<2xvector<3xi32>>, vector<3xi32>
      %7 = memref.load %alloca[] : memref<vector<2x3xi32>>
      affine.vector_store %7, %arg1[1, 0] : memref<5x6xi32>, vector<2x3xi32>
      %8 = vector.outerproduct %3, %4 : vector<3xi32>, vector<3xi32>
      %9 = vector.outerproduct %4, %4, %8 {kind = #vector.kind<maxsi>} : vector<3xi32>, vector<3xi32>
      affine.vector_store %9, %arg1[1, 3] : memref<5x6xi32>, vector<3x3xi32>
      %10 = vector.contract {indexing_maps = [#map, #map, #map1], iterator_types = ["reduction", "reduction"], kind = #vector.kind<add>} %0, %0, %c5_i32 : vector<2x3xi8>, vector<2x3xi8> into i32
      affine.store %10, %arg1[4, 0] : memref<5x6xi32>
      gpu.return
    }
    gpu.func @warps(%arg0: memref<?xf32>, %arg1: memref<?xf32>, %arg2: memref<?xf32>) kernel {
      %thread_id_x = gpu.thread_id  x
      %0 = memref.load %arg0[%thread_id_x] : memref<?xf32>
      %1 = gpu.subgroup_reduce  add %0 uniform : (f32) -> f32
      memref.store %1, %arg1[%thread_id_x] : memref<?xf32>
      %2 = gpu.subgroup_reduce  maxnumf %0 cluster(size = 4, stride = 2) : (f32) -> f32
      memref.store %2, %arg2[%thread_id_x] : memref<?xf32>
      gpu.return
    }
  }
}

