#map = affine_map<()[s0, s1] -> (s0 mod s1)>
#map1 = affine_map<()[s0, s1] -> (s0 floordiv s1)>
#map2 = affine_map<()[s0, s1] -> (s0 ceildiv s1)>
#map3 = affine_map<(d0, d1)[s0] -> (d0 * s0 + d1)>
#map4 = affine_map<(d0, d1) -> (d0)>
module {
  gpu.module @m [#nvvm.target<chip = "sm_80">] {
    func.func @put(%arg0: memref<16x4xi32>, %arg1: i32, %arg2: vector<4xi32>) {
      %0 = index.casts %arg1 : i32 to index
      %idx0 = index.constant 0
      vector.store %arg2, %arg0[%0, %idx0] {nontemporal = true} : memref<16x4xi32>, vector<4xi32>
      return
    }
    gpu.func @lanes(%arg0: memref<4xi32> {llvm.noalias}, %arg1: memref<52xi32>, %arg2: index) kernel {
      %c0 = arith.constant 0 : index
      %c7_i32 = arith.constant 7 : i32
      %0 = affine.vector_load %arg0[0] : memref<4xi32>, vector<4xi32>
      %1 = vector.splat %c7_i32 : vector<4xi32>
      %2 = vector.step : vector<4xindex>
      %3 = arith.index_castui %2 : vector<4xindex> to vector<4xi32>
      affine.vector_store %3, %arg1[0] : memref<52xi32>, vector<4xi32>
      %4 = vector.shuffle %0, %1 [3, 4, 0, 1] : vector<4xi32>, vector<4xi32>
      affine.vector_store %4, %arg1[4] : memref<52xi32>, vector<4xi32>
      %5 = vector.extract %0[%arg2] : i32 from vector<4xi32>
      %6 = vector.insert %5, %1 [%arg2] : i32 into vector<4xi32>
      affine.vector_store %6, %arg1[8] : memref<52xi32>, vector<4xi32>
      %7:4 = vector.to_elements %0 : vector<4xi32>
      %8 = vector.from_elements %7#3, %7#2, %7#1, %7#0 : vector<4xi32>
      affine.vector_store %8, %arg1[12] : memref<52xi32>, vector<4xi32>
      %9 = vector.extract_strided_slice %0 {offsets = [1], sizes = [2], strides = [1]} : vector<4xi32> to vector<2xi32>
      %10 = vector.insert_strided_slice %9, %1 {offsets = [2], strides = [1]} : vector<2xi32> into vector<4xi32>
      affine.vector_store %10, %arg1[16] : memref<52xi32>, vector<4xi32>
      %11 = vector.shape_cast %0 : vector<4xi32> to vector<2x2xi32>
      %12 = vector.transpose %11, [1, 0] : vector<2x2xi32> to vector<2x2xi32>
      %13 = vector.shape_cast %12 : vector<2x2xi32> to vector<4xi32>
      affine.vector_store %13, %arg1[20] : memref<52xi32>, vector<4xi32>
      %14 = vector.bitcast %0 : vector<4xi32> to vector<8xi16>
      %15 = vector.shuffle %14, %14 [1, 0, 3, 2, 5, 4, 7, 6] : vector<8xi16>, vector<8xi16>
      %16 = vector.bitcast %15 : vector<8xi16> to vector<4xi32>
      affine.vector_store %16, %arg1[24] : memref<52xi32>, vector<4xi32>
      %17 = vector.constant_mask [3] : vector<4xi1>
      %18 = arith.sitofp %0 : vector<4xi32> to vector<4xf32>
      %19 = arith.cmpf oeq, %18, %18 fastmath<nnan> : vector<4xf32>
      %20 = arith.andi %17, %19 : vector<4xi1>
      %21 = arith.select %20, %0, %1 : vector<4xi1>, vector<4xi32>
      affine.vector_store %21, %arg1[28] : memref<52xi32>, vector<4xi32>
      %22 = vector.mask %17 { vector.reduction <minsi>, %0 : vector<4xi32> into i32 } : vector<4xi1> -> i32
      %23 = vector.reduction <mul>, %0, %c7_i32 : vector<4xi32> into i32
      %24 = vector.multi_reduction <add>, %11, %9 [0] : vector<2x2xi32> to vector<2xi32>
      affine.store %22, %arg1[32] : memref<52xi32>
      affine.store %23, %arg1[33] : memref<52xi32>
      affine.vector_store %24, %arg1[34] : memref<52xi32>, vector<2xi32>
      %low, %high = arith.mulsi_extended %16, %16 : vector<4xi32>
      %sum, %overflow = arith.addui_extended %0, %0 : vector<4xi32>, vector<4xi1>
      %25 = arith.extui %overflow : vector<4xi1> to vector<4xi32>
      affine.vector_store %high, %arg1[36] : memref<52xi32>, vector<4xi32>
      affine.vector_store %25, %arg1[40] : memref<52xi32>, vector<4xi32>
      %alloca = memref.alloca() : memref<2xvector<4xi32>>
      affine.store %0, %alloca[1] : memref<2xvector<4xi32>>
      %26 = affine.load %alloca[1] : memref<2xvector<4xi32>>
      affine.vector_store %26, %arg1[44] : memref<52xi32>, vector<4xi32>
      %27 = vector.mask %17, %1 { vector.transfer_read %arg0[%c0], %c7_i32 : memref<4xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
      affine.vector_store %27, %arg1[48] : memref<52xi32>, vector<4xi32>
      gpu.return
    }
    gpu.func @sparse(%arg0: memref<3xi32>, %arg1: memref<16x4xi32>, %arg2: memref<3xi32>, %arg3: memref<6xi32>) kernel {
      %c0 = arith.constant 0 : index
      %c0_i32 = arith.constant 0 : i32
      %c1_i32 = arith.constant 1 : i32
      %cst = arith.constant dense<[true, false, true, true]> : vector<4xi1>
      %cst_0 = arith.constant dense<[5, 99, 0, 2]> : vector<4xi32>
      %0 = vector.expandload %arg0[%c0], %cst, %cst_0 : memref<3xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
      func.call @put(%arg1, %c0_i32, %0) : (memref<16x4xi32>, i32, vector<4xi32>) -> ()
      vector.compressstore %arg2[%c0], %cst, %cst_0 : memref<3xi32>, vector<4xi1>, vector<4xi32>
      vector.scatter %arg3[%c0] [%cst_0], %cst, %0 : memref<6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
      %1 = vector.transfer_read %arg0[%c0], %c1_i32, %cst : memref<3xi32>, vector<4xi32>
      func.call @put(%arg1, %c1_i32, %1) : (memref<16x4xi32>, i32, vector<4xi32>) -> ()
      gpu.return
    }
    gpu.func @indices(%arg0: index, %arg1: index, %arg2: memref<12xindex>) kernel {
      %0 = index.mul %arg0, %arg1
      %1 = index.floordivs %arg0, %arg1
      %2 = index.ceildivs %arg0, %arg1
      %3 = index.rems %arg0, %arg1
      %4 = index.minu %arg0, %arg1
      %5 = index.shl %arg0, %arg1
      %6 = index.sizeof
      %7 = index.cmp slt(%arg0, %arg1)
      %true = index.bool.constant true
      %8 = arith.andi %7, %true : i1
      %9 = index.castu %8 : i1 to index
      %10 = affine.apply #map()[%arg0, %arg1]
      %11 = affine.apply #map1()[%arg0, %arg1]
      %12 = affine.apply #map2()[%arg0, %arg1]
      %thread_id_x = gpu.thread_id  x upper_bound 32
      %13 = vector.from_elements %0, %1, %2, %3, %4, %5, %6, %9, %10, %11, %12, %thread_id_x : vector<12xindex>
      affine.vector_store %13, %arg2[0] : memref<12xindex>, vector<12xindex>
      gpu.return
    }
    gpu.func @atomics(%arg0: memref<40xf32>, %arg1: memref<7xf32>, %arg2: memref<2xf16>, %arg3: memref<5xi32>) kernel {
      %thread_id_x = gpu.thread_id  x
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c4 = arith.constant 4 : index
      %c5 = arith.constant 5 : index
      %c6 = arith.constant 6 : index
      %0 = memref.load %arg0[%thread_id_x] : memref<40xf32>
      %cst = arith.constant -1.000000e+00 : f32
      %1 = memref.atomic_rmw maximumf %0, %arg1[%c0] : (f32, memref<7xf32>) -> f32
      %2 = memref.atomic_rmw minimumf %0, %arg1[%c1] : (f32, memref<7xf32>) -> f32
      %3 = memref.atomic_rmw maxnumf %0, %arg1[%c2] : (f32, memref<7xf32>) -> f32
      %4 = memref.atomic_rmw minnumf %0, %arg1[%c3] : (f32, memref<7xf32>) -> f32
      %5 = memref.atomic_rmw mulf %cst, %arg1[%c4] : (f32, memref<7xf32>) -> f32
      %6 = memref.atomic_rmw assign %cst, %arg1[%c5] : (f32, memref<7xf32>) -> f32
      %7 = memref.generic_atomic_rmw %arg1[%c6] : memref<7xf32> {
      ^bb0(%arg4: f32):
        %16 = arith.subf %arg4, %0 : f32
        memref.atomic_yield %16 : f32
      }
      %8 = arith.truncf %0 : f32 to f16
      %9 = memref.atomic_rmw minimumf %8, %arg2[%c1] : (f16, memref<2xf16>) -> f16
      %10 = arith.fptosi %0 : f32 to i32
      %11 = memref.atomic_rmw mins %10, %arg3[%c0] : (i32, memref<5xi32>) -> i32
      %12 = memref.atomic_rmw maxu %10, %arg3[%c1] : (i32, memref<5xi32>) -> i32
      %13 = memref.atomic_rmw ori %10, %arg3[%c2] : (i32, memref<5xi32>) -> i32
      %14 = memref.atomic_rmw andi %10, %arg3[%c3] : (i32, memref<5xi32>) -> i32
      %15 = memref.atomic_rmw maxs %10, %arg3[%c4] : (i32, memref<5xi32>) -> i32
      gpu.return
    }
    gpu.func @exchange(%arg0: memref<?xf64>, %arg1: memref<6x?xf64>) kernel {
      %thread_id_x = gpu.thread_id  x
      %thread_id_y = gpu.thread_id  y
      %block_dim_x = gpu.block_dim  x
      %0 = affine.apply #map3(%thread_id_y, %thread_id_x)[%block_dim_x]
      %1 = memref.load %arg0[%0] : memref<?xf64>
      %2 = gpu.all_reduce  add %1 {
      } : (f64) -> f64
      %3 = gpu.all_reduce  %1 uniform {
      ^bb0(%arg2: f64, %arg3: f64):
        %7 = arith.maximumf %arg2, %arg3 : f64
        gpu.yield %7 : f64
      } : (f64) -> f64
      %c8 = arith.constant 8 : index
      %4 = index.cmp ult(%0, %c8)
      %5:4 = scf.if %4 -> (f64, f64, f64, f64) {
        %c3_i32 = arith.constant 3 : i32
        %c8_i32 = arith.constant 8 : i32
        %cst = arith.constant -1.000000e+00 : f64
        %shuffleResult, %valid = gpu.shuffle  up %1, %c3_i32, %c8_i32 : f64
        %shuffleResult_0, %valid_1 = gpu.shuffle  down %1, %c3_i32, %c8_i32 : f64
        %shuffleResult_2, %valid_3 = gpu.shuffle  idx %1, %c3_i32, %c8_i32 : f64
        %shuffleResult_4, %valid_5 = gpu.shuffle  xor %1, %c3_i32, %c8_i32 : f64
        %7 = arith.select %valid, %shuffleResult, %cst : f64
        %8 = arith.select %valid_1, %shuffleResult_0, %cst : f64
        scf.yield %7, %8, %shuffleResult_2, %shuffleResult_4 : f64, f64, f64, f64
      } else {
        scf.yield %1, %1, %1, %1 : f64, f64, f64, f64
      }
      %6 = vector.from_elements %2, %3, %5#0, %5#1, %5#2, %5#3 : vector<6xf64>
      %c0 = arith.constant 0 : index
      vector.transfer_write %6, %arg1[%c0, %0] {permutation_map = #map4} : vector<6xf64>, memref<6x?xf64>
      gpu.return
    }
    gpu.func @say(%arg0: i8, %arg1: f32, %arg2: index) kernel {
      gpu.printf "caf\C3\A9 {\22\0A"
      %0 = math.isnan %arg1 : f32
      %1 = math.erfc %arg1 : f32
      gpu.printf "%d %.3f %ld %d\0A", %arg0, %1, %arg2, %0 : i8, f32, index, i1
      gpu.return
    }
  }
}

