// The ops that the other programs leave out, so that each is read as it is printed.
// mlir-opt
!row = vector<4xi32>
!rows = memref<16x4xi32>
!mask = vector<4xi1>
gpu.module @m [#nvvm.target<chip = "sm_80">] {
  func.func @put(%out: !rows, %n: i32, %v: !row) {
    %at = index.casts %n : i32 to index
    %c0 = index.constant 0
    vector.store %v, %out[%at, %c0] {nontemporal = true} : !rows, !row
    return
  }

  gpu.func @lanes(%in: memref<4xi32> {llvm.noalias}, %out: memref<52xi32>, %at: index) kernel {
    %c0 = arith.constant 0 : index
    %c7 = arith.constant 7 : i32
    %v = affine.vector_load %in[0] : memref<4xi32>, !row
    %sevens = vector.splat %c7 : !row
    %steps = vector.step : vector<4xindex>
    %counted = arith.index_castui %steps : vector<4xindex> to !row
    affine.vector_store %counted, %out[0] : memref<52xi32>, !row
    %mixed = vector.shuffle %v, %sevens [3, 4, 0, 1] : !row, !row
    affine.vector_store %mixed, %out[4] : memref<52xi32>, !row
    %picked = vector.extract %v[%at] : i32 from !row
    %put = vector.insert %picked, %sevens[%at] : i32 into !row
    affine.vector_store %put, %out[8] : memref<52xi32>, !row
    %parts:4 = vector.to_elements %v : !row
    %backwards = vector.from_elements %parts#3, %parts#2, %parts#1, %parts#0 : !row
    affine.vector_store %backwards, %out[12] : memref<52xi32>, !row
    %middle = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : !row to vector<2xi32>
    %moved = vector.insert_strided_slice %middle, %sevens {offsets = [2], strides = [1]} : vector<2xi32> into !row
    affine.vector_store %moved, %out[16] : memref<52xi32>, !row
    %square = vector.shape_cast %v : !row to vector<2x2xi32>
    %turned = vector.transpose %square, [1, 0] : vector<2x2xi32> to vector<2x2xi32>
    %flat = vector.shape_cast %turned : vector<2x2xi32> to !row
    affine.vector_store %flat, %out[20] : memref<52xi32>, !row
    %shorts = vector.bitcast %v : !row to vector<8xi16>
    %swapped = vector.shuffle %shorts, %shorts [1, 0, 3, 2, 5, 4, 7, 6] : vector<8xi16>, vector<8xi16>
    %words = vector.bitcast %swapped : vector<8xi16> to !row
    affine.vector_store %words, %out[24] : memref<52xi32>, !row
    %three = vector.constant_mask [3] : !mask
    %floats = arith.sitofp %v : !row to vector<4xf32>
    %same = arith.cmpf oeq, %floats, %floats fastmath<nnan> : vector<4xf32>
    %both = arith.andi %three, %same : !mask
    %chosen = arith.select %both, %v, %sevens : !mask, !row
    affine.vector_store %chosen, %out[28] : memref<52xi32>, !row
    %least = vector.mask %three { vector.reduction <minsi>, %v : !row into i32 } : !mask -> i32
    %product = vector.reduction <mul>, %v, %c7 : !row into i32
    %columns = vector.multi_reduction <add>, %square, %middle [0] : vector<2x2xi32> to vector<2xi32>
    affine.store %least, %out[32] : memref<52xi32>
    affine.store %product, %out[33] : memref<52xi32>
    affine.vector_store %columns, %out[34] : memref<52xi32>, vector<2xi32>
    %low, %high = arith.mulsi_extended %words, %words : !row
    %sum, %carry = arith.addui_extended %v, %v : !row, !mask
    %carried = arith.extui %carry : !mask to !row
    affine.vector_store %high, %out[36] : memref<52xi32>, !row
    affine.vector_store %carried, %out[40] : memref<52xi32>, !row
    %kept = memref.alloca() : memref<2xvector<4xi32>>
    affine.store %v, %kept[1] : memref<2xvector<4xi32>>
    %again = affine.load %kept[1] : memref<2xvector<4xi32>>
    affine.vector_store %again, %out[44] : memref<52xi32>, !row
    %rest = vector.mask %three, %sevens { vector.transfer_read %in[%c0], %c7 : memref<4xi32>, !row } : !mask -> !row
    affine.vector_store %rest, %out[48] : memref<52xi32>, !row
    gpu.return
  }

  gpu.func @sparse(%in: memref<3xi32>, %out: !rows, %packed: memref<3xi32>, %spread: memref<6xi32>) kernel {
    %c0 = arith.constant 0 : index
    %first = arith.constant 0 : i32
    %second = arith.constant 1 : i32
    %mask = arith.constant dense<[true, false, true, true]> : !mask
    %places = arith.constant dense<[5, 99, 0, 2]> : !row
    %v = vector.expandload %in[%c0], %mask, %places : memref<3xi32>, !mask, !row into !row
    func.call @put(%out, %first, %v) : (!rows, i32, !row) -> ()
    vector.compressstore %packed[%c0], %mask, %places : memref<3xi32>, !mask, !row
    vector.scatter %spread[%c0] [%places], %mask, %v : memref<6xi32>, !row, !mask, !row
    %w = vector.transfer_read %in[%c0], %second, %mask : memref<3xi32>, !row
    func.call @put(%out, %second, %w) : (!rows, i32, !row) -> ()
    gpu.return
  }

  gpu.func @indices(%a: index, %b: index, %out: memref<12xindex>) kernel {
    %0 = index.mul %a, %b
    %1 = index.floordivs %a, %b
    %2 = index.ceildivs %a, %b
    %3 = index.rems %a, %b
    %4 = index.minu %a, %b
    %5 = index.shl %a, %b
    %6 = index.sizeof
    %less = index.cmp slt(%a, %b)
    %yes = index.bool.constant true
    %both = arith.andi %less, %yes : i1
    %7 = index.castu %both : i1 to index
    %8 = affine.apply affine_map<()[s0, s1] -> (s0 mod s1)>()[%a, %b]
    %9 = affine.apply affine_map<()[s0, s1] -> (s0 floordiv s1)>()[%a, %b]
    %10 = affine.apply affine_map<()[s0, s1] -> (s0 ceildiv s1)>()[%a, %b]
    %11 = gpu.thread_id x upper_bound 32
    %all = vector.from_elements %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : vector<12xindex>
    affine.vector_store %all, %out[0] : memref<12xindex>, vector<12xindex>
    gpu.return
  }

  gpu.func @atomics(%x: memref<40xf32>, %f: memref<7xf32>, %h: memref<2xf16>, %n: memref<5xi32>) kernel {
    %i = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c5 = arith.constant 5 : index
    %c6 = arith.constant 6 : index
    %v = memref.load %x[%i] : memref<40xf32>
    %sign = arith.constant -1.0 : f32
    %0 = memref.atomic_rmw maximumf %v, %f[%c0] : (f32, memref<7xf32>) -> f32
    %1 = memref.atomic_rmw minimumf %v, %f[%c1] : (f32, memref<7xf32>) -> f32
    %2 = memref.atomic_rmw maxnumf %v, %f[%c2] : (f32, memref<7xf32>) -> f32
    %3 = memref.atomic_rmw minnumf %v, %f[%c3] : (f32, memref<7xf32>) -> f32
    %4 = memref.atomic_rmw mulf %sign, %f[%c4] : (f32, memref<7xf32>) -> f32
    %5 = memref.atomic_rmw assign %sign, %f[%c5] : (f32, memref<7xf32>) -> f32
    %6 = memref.generic_atomic_rmw %f[%c6] : memref<7xf32> {
    ^bb0(%old: f32):
      %new = arith.subf %old, %v : f32
      memref.atomic_yield %new : f32
    }
    %half = arith.truncf %v : f32 to f16
    %7 = memref.atomic_rmw minimumf %half, %h[%c1] : (f16, memref<2xf16>) -> f16
    %k = arith.fptosi %v : f32 to i32
    %8 = memref.atomic_rmw mins %k, %n[%c0] : (i32, memref<5xi32>) -> i32
    %9 = memref.atomic_rmw maxu %k, %n[%c1] : (i32, memref<5xi32>) -> i32
    %10 = memref.atomic_rmw ori %k, %n[%c2] : (i32, memref<5xi32>) -> i32
    %11 = memref.atomic_rmw andi %k, %n[%c3] : (i32, memref<5xi32>) -> i32
    %12 = memref.atomic_rmw maxs %k, %n[%c4] : (i32, memref<5xi32>) -> i32
    gpu.return
  }

  gpu.func @exchange(%x: memref<?xf64>, %out: memref<6x?xf64>) kernel {
    %column = gpu.thread_id x
    %row = gpu.thread_id y
    %columns = gpu.block_dim x
    %i = affine.apply affine_map<(d0, d1)[s0] -> (d0 * s0 + d1)>(%row, %column)[%columns]
    %v = memref.load %x[%i] : memref<?xf64>
    %sum = gpu.all_reduce add %v {} : (f64) -> f64
    %most = gpu.all_reduce %v uniform {
    ^bb0(%a: f64, %b: f64):
      %larger = arith.maximumf %a, %b : f64
      gpu.yield %larger : f64
    } : (f64) -> f64
    %c8 = arith.constant 8 : index
    %is_early = index.cmp ult(%i, %c8)
    %results:4 = scf.if %is_early -> (f64, f64, f64, f64) {
      %three = arith.constant 3 : i32
      %width = arith.constant 8 : i32
      %none = arith.constant -1.0 : f64
      %up, %has_up = gpu.shuffle up %v, %three, %width : f64
      %down, %has_down = gpu.shuffle down %v, %three, %width : f64
      %third, %has_third = gpu.shuffle idx %v, %three, %width : f64
      %across, %has_across = gpu.shuffle xor %v, %three, %width : f64
      %above = arith.select %has_up, %up, %none : f64
      %below = arith.select %has_down, %down, %none : f64
      scf.yield %above, %below, %third, %across : f64, f64, f64, f64
    } else {
      scf.yield %v, %v, %v, %v : f64, f64, f64, f64
    }
    %all = vector.from_elements %sum, %most, %results#0, %results#1, %results#2, %results#3 : vector<6xf64>
    %c0 = arith.constant 0 : index
    vector.transfer_write %all, %out[%c0, %i] {permutation_map = affine_map<(i, j) -> (i)>} : vector<6xf64>, memref<6x?xf64>
    gpu.return
  }

  gpu.func @say(%small: i8, %x: f32, %n: index) kernel {
    gpu.printf "caf\C3\A9 {\22\n"
    %is_nan = math.isnan %x : f32
    %rest = math.erfc %x : f32
    gpu.printf "%d %.3f %ld %d\n", %small, %rest, %n, %is_nan : i8, f32, index, i1
    gpu.return
  }
}
