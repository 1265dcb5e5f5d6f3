// RUN: cucatch-opt %s --convert-gpu | filecheck %s

gpu.module @m {
  // A buffer in workgroup memory becomes a variable with its own name and size.
  // CHECK: ptx.var <name = "tile", {{.*}}space = "shared", size = 64
  // A memref is a pointer and its dynamic sizes.
  // CHECK: ptx.func <name = "k", kernel = true, {{.*}}<name = "k_param_0", prefix = ".param .u64"{{.*}}<name = "k_param_1", prefix = ".param .u64"{{.*}}<name = "k_param_2", prefix = ".param .f32"
  gpu.func @k(%rows: memref<?x8xf32>, %x: f32) workgroup(%tile: memref<16xf32, 3>) kernel {
    // CHECK: "mov.u32 #0, %tid.y"
    %i = gpu.thread_id y
    %two = arith.constant 2 : index
    // CHECK: ptx.memory "st.global.f32 [%0], %1" {{.*}} at 1:13:5
    memref.store %x, %rows[%i, %two] : memref<?x8xf32>
    // CHECK: ptx.inst "bar.sync 0"
    gpu.barrier
    // A constant index becomes a displacement.
    // CHECK: ptx.memory "st.shared.f32 [%0+8], %1" {{.*}} at 1:18:5
    memref.store %x, %tile[%two] : memref<16xf32, 3>
    gpu.return
  }
}

// CHECK-NOT: host
func.func private @host()
