// Every op survives its own syntax and the generic one, and prints as PTX.
// RUN: cucatch-opt %s --print-op-generic | cucatch-opt | filecheck %s
// RUN: cucatch-opt %s -t ptx | filecheck %s --check-prefix PTX

// CHECK: ptx.header = #ptx.header<version = "8.0", target = "sm_80", files = ["caf\C3\A9.cu"]>
// PTX:      .version 8.0
// PTX-NEXT: .target sm_80
builtin.module attributes {ptx.header = #ptx.header<version = "8.0", target = "sm_80", files = ["caf\C3\A9.cu"]>} {
  // CHECK: ptx.var <name = "total", prefix = ".global .u32", space = "global", size = 4, align = 4>
  // PTX: .global .u32 total;
  ptx.var <name = "total", prefix = ".global .u32", space = "global", size = 4, align = 4>

  // CHECK: ptx.directive ".pragma \22nounroll\22;"
  // PTX: .pragma "nounroll";
  ptx.directive ".pragma \22nounroll\22;"

  // CHECK: ptx.func <name = "log", linkage = "extern", params = [<name = "x", prefix = ".param .b32">]>{{$}}
  // PTX: .extern .func log(
  ptx.func <name = "log", linkage = "extern", params = [<name = "x", prefix = ".param .b32">]>

  // CHECK: ptx.func <name = "k", kernel = true, {{.*}} {
  // PTX: .entry k(
  ptx.func <name = "k", kernel = true, params = [<name = "p", prefix = ".param .u64", size = 8, align = 8>],
            variables = [<name = "frame", prefix = ".local .b8", suffix = "[16]", space = "local", size = 16>]> {
    // CHECK-NEXT: %p = ptx.param "ld.param.u64 #0, [p]" -> i64 at 1:3:5 in 1:9:1
    // PTX: ld.param.u64 [[P:%rd[0-9]+]], [p];
    %p = ptx.param "ld.param.u64 #0, [p]" -> i64 at 1:3:5 in 1:9:1
    // CHECK-NEXT: %frame = ptx.arith "mov.u64 #0, frame" -> i64
    // CHECK-NEXT: %slot = ptx.slot "add.u64 #0, %0, 8" (%frame : i64) -> i64
    // PTX: add.u64 {{%rd[0-9]+}}, {{%rd[0-9]+}}, 8;
    %frame = ptx.arith "mov.u64 #0, frame" -> i64
    %slot = ptx.slot "add.u64 #0, %0, 8" (%frame : i64) -> i64
    // CHECK-NEXT: %x, %y = ptx.memory "ld.global.v2.u32 {#0, #1}, [%0+8]" (%p : i64) -> i32, i32 used_bytes 15
    // PTX:      .pragma "used_bytes_mask 15";
    // PTX-NEXT: ld.global.v2.u32 {[[X:%r[0-9]+]], {{%r[0-9]+}}}, {{.}}[[P]]+8];
    %x, %y = ptx.memory "ld.global.v2.u32 {#0, #1}, [%0+8]" (%p : i64) -> i32, i32 used_bytes 15
    // CHECK-NEXT: %old = ptx.undef : i32
    %old = ptx.undef : i32
    %zero = ptx.arith "setp.eq.u32 #0, %0, 0" (%x : i32) -> i1
    // CHECK: %root = ptx.inst "@!%0 sqrt.rn.f32 #0, %1" (%zero, %x, %old : i1, i32, i32) -> i32
    // PTX: @!{{%p[0-9]+}} sqrt.rn.f32 {{%r[0-9]+}}, [[X]];
    %root = ptx.inst "@!%0 sqrt.rn.f32 #0, %1" (%zero, %x, %old : i1, i32, i32) -> i32
    // CHECK-NEXT: ptx.label "Ltmp0"
    // PTX: Ltmp0:
    ptx.label "Ltmp0"
    // CHECK-NEXT: ptx.br (%zero : i1) ^stop, ^report(%root : i32)
    ptx.br (%zero : i1) ^stop, ^report(%root : i32)
  ^report(%value: i32):
    // CHECK: ptx.call <callee = "log", arguments = [<transfers = [<opcode = "st.param.b32", offset = 0, items = ["%0"]>], prefix = ".param .b32">]> (%value : i32)
    // PTX: st.param.b32
    // PTX: call log,
    ptx.call <callee = "log", arguments = [<transfers = [<opcode = "st.param.b32", offset = 0, items = ["%0"]>], prefix = ".param .b32">]> (%value : i32)
    // CHECK-NEXT: ptx.br (%y : i32) ^stop, ^done, ^done
    // PTX: brx.idx
    ptx.br (%y : i32) ^stop, ^done, ^done
  ^stop:
    // CHECK: ptx.exit
    // PTX: exit;
    ptx.exit
  ^done:
    // CHECK: ptx.ret
    // PTX: ret;
    ptx.ret
  }
}
// PTX: .file 1 "caf\303\251.cu"
