// Every op survives its own syntax and the generic one.
// RUN: cucatch-opt %s --print-op-generic | cucatch-opt | filecheck %s

%address, %count, %flag = "test.op"() : () -> (i64, i32, i1)

// CHECK:      %read = cucatch.read_metadata <space = "global", site = 3> (%address : i64) -> !cucatch.metadata
// CHECK-NEXT: %param = cucatch.param_metadata <index = 1> -> !cucatch.metadata
// CHECK-NEXT: %static = cucatch.object_metadata <space = "local", index = 2, size = 40, escapes = true> (%address : i64) -> !cucatch.metadata
// CHECK-NEXT: %dynamic = cucatch.object_metadata <space = "shared"> (%address, %count : i64, i32) -> !cucatch.metadata
// CHECK-NEXT: %none = cucatch.no_metadata -> !cucatch.metadata
%read = cucatch.read_metadata <space = "global", site = 3> (%address : i64) -> !cucatch.metadata
%param = cucatch.param_metadata <index = 1> -> !cucatch.metadata
%static = cucatch.object_metadata <space = "local", index = 2, size = 40, escapes = true> (%address : i64) -> !cucatch.metadata
%dynamic = cucatch.object_metadata <space = "shared"> (%address, %count : i64, i32) -> !cucatch.metadata
%none = cucatch.no_metadata -> !cucatch.metadata

// CHECK-NEXT: %either = cucatch.select_metadata (%read, %param, %flag : !cucatch.metadata, !cucatch.metadata, i1) -> !cucatch.metadata
// CHECK-NEXT: %chosen = cucatch.choose_metadata (%read, %param, %none : !cucatch.metadata, !cucatch.metadata, !cucatch.metadata) -> !cucatch.metadata
// CHECK-NEXT: %remote = cucatch.map_metadata (%dynamic, %count : !cucatch.metadata, i32) -> !cucatch.metadata
// CHECK-NEXT: %aimed = cucatch.aim_metadata <size = 4> (%address, %read, %address : i64, !cucatch.metadata, i64) -> !cucatch.metadata
%either = cucatch.select_metadata (%read, %param, %flag : !cucatch.metadata, !cucatch.metadata, i1) -> !cucatch.metadata
%chosen = cucatch.choose_metadata (%read, %param, %none : !cucatch.metadata, !cucatch.metadata, !cucatch.metadata) -> !cucatch.metadata
%remote = cucatch.map_metadata (%dynamic, %count : !cucatch.metadata, i32) -> !cucatch.metadata
%aimed = cucatch.aim_metadata <size = 4> (%address, %read, %address : i64, !cucatch.metadata, i64) -> !cucatch.metadata

// CHECK-NEXT: %element = cucatch.element <name = "x", type = "f32"> (%address, %address, %address : i64, i64, i64) -> i64
// CHECK-NEXT: %narrow = cucatch.narrow_metadata <name = "x", type = "f32"> (%read, %address, %address : !cucatch.metadata, i64, i64) -> !cucatch.metadata
%element = cucatch.element <name = "x", type = "f32"> (%address, %address, %address : i64, i64, i64) -> i64
%narrow = cucatch.narrow_metadata <name = "x", type = "f32"> (%read, %address, %address : !cucatch.metadata, i64, i64) -> !cucatch.metadata

// CHECK-NEXT: %tagged = cucatch.tag (%address, %static : i64, !cucatch.metadata) -> i64
// CHECK-NEXT: %plain = cucatch.strip (%tagged : i64) -> i64
%tagged = cucatch.tag (%address, %static : i64, !cucatch.metadata) -> i64
%plain = cucatch.strip (%tagged : i64) -> i64

// CHECK-NEXT: %spent = cucatch.stack_spent -> i1
%spent = cucatch.stack_spent -> i1

// CHECK-NEXT: %a = cucatch.pointer <site = 0, status = "always safe", reason = "why"> (%address, %static : i64, !cucatch.metadata) -> !cucatch.ptr<local>
// CHECK-NEXT: %b = cucatch.oob_check <site = 1, cold = true> (%count, %dynamic : i32, !cucatch.metadata) -> !cucatch.ptr<shared>
// CHECK-NEXT: %c = cucatch.tag_check <site = 2, freeable = true> (%address, %read : i64, !cucatch.metadata) -> !cucatch.ptr<global>
// CHECK-NEXT: %d = cucatch.safety_check <site = 4, tagged = true> (%tagged, %either : i64, !cucatch.metadata) -> !cucatch.ptr<generic>
%a = cucatch.pointer <site = 0, status = "always safe", reason = "why"> (%address, %static : i64, !cucatch.metadata) -> !cucatch.ptr<local>
%b = cucatch.oob_check <site = 1, cold = true> (%count, %dynamic : i32, !cucatch.metadata) -> !cucatch.ptr<shared>
%c = cucatch.tag_check <site = 2, freeable = true> (%address, %read : i64, !cucatch.metadata) -> !cucatch.ptr<global>
%d = cucatch.safety_check <site = 4, tagged = true, cold = false> (%tagged, %either : i64, !cucatch.metadata) -> !cucatch.ptr<generic>
"test.op"(%a, %b, %c, %d) : (!cucatch.ptr<local>, !cucatch.ptr<shared>, !cucatch.ptr<global>, !cucatch.ptr<generic>) -> ()

// CHECK:      %fits = cucatch.in_bounds <space = "global", start = -4, end = 12, align = 4> (%address, %param : i64, !cucatch.metadata) -> i1
// CHECK-NEXT: %offset, %size = cucatch.extent <space = "global"> (%address, %param : i64, !cucatch.metadata) -> i64, i64
%fits = cucatch.in_bounds <space = "global", start = -4, end = 12, align = 4> (%address, %param : i64, !cucatch.metadata) -> i1
%offset, %size = cucatch.extent <space = "global"> (%address, %param : i64, !cucatch.metadata) -> i64, i64
