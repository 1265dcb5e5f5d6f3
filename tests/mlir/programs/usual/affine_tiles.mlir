#map = affine_map<(d0) -> (d0, 1)>
#map1 = affine_map<(d0) -> (d0 + 4, 11)>
#map2 = affine_map<(d0) -> (d0 ceildiv 3, 2)>
#set = affine_set<(d0) : (d0 mod 2 == 0, d0 - 2 >= 0)>
module attributes {gpu.container_module} {
  func.func @shuffle(%arg0: memref<3x4xi32>, %arg1: memref<11xi32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func  @shuffle_kernel::@shuffle_kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)  args(%arg0 : memref<3x4xi32>, %arg1 : memref<11xi32>)
    return
  }
  gpu.module @shuffle_kernel {
    gpu.func @shuffle_kernel(%arg0: memref<3x4xi32>, %arg1: memref<11xi32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %block_id_z = gpu.block_id  z
      %thread_id_x = gpu.thread_id  x
      %thread_id_y = gpu.thread_id  y
      %thread_id_z = gpu.thread_id  z
      %grid_dim_x = gpu.grid_dim  x
      %grid_dim_y = gpu.grid_dim  y
      %grid_dim_z = gpu.grid_dim  z
      %block_dim_x = gpu.block_dim  x
      %block_dim_y = gpu.block_dim  y
      %block_dim_z = gpu.block_dim  z
      affine.for %arg2 = 0 to 11 step 4 {
        affine.for %arg3 = max #map(%arg2) to min #map1(%arg2) {
          %0 = affine.if #set(%arg3) -> i32 {
            %1 = affine.load %arg0[%arg3 floordiv 4, (%arg3 - 7) mod 4] : memref<3x4xi32>
            affine.yield %1 : i32
          } else {
            %1 = affine.max #map2(%arg3)
            %2 = index.casts %1 : index to i32
            affine.yield %2 : i32
          }
          affine.store %0, %arg1[%arg3] : memref<11xi32>
        }
      }
      gpu.return
    }
  }
}

