// What the cucatch dialect refuses.
// RUN: cucatch-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the memory space must be one of: global, shared}}
%p = "test.op"() : () -> !cucatch.ptr<texture>

// -----

// expected-error @below {{wrong number of operands: 0}}
%m = cucatch.read_metadata <> -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{operand 1 must be !cucatch.metadata}}
%t = cucatch.tag (%a, %a : i64, i64) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{operand 0 must be an i32 or i64}}
%t = cucatch.strip (%flag : i1) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{the size must be given once, as a field or as an operand}}
%o = cucatch.object_metadata <size = 4> (%a, %n : i64, i32) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{the operands must be two of !cucatch.metadata and an i1}}
%s = cucatch.select_metadata (%m, %m, %n : !cucatch.metadata, !cucatch.metadata, i32) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{the pointer must be used by exactly one access}}
%p = cucatch.oob_check <site = 0> (%a, %m : i64, !cucatch.metadata) -> !cucatch.ptr<global>

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{there must be two results: the offset and the size}}
%o = cucatch.extent <space = "global"> (%a, %m : i64, !cucatch.metadata) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{expected one of: always safe}}
%p = cucatch.pointer <site = 0, status = "fine"> (%a, %m : i64, !cucatch.metadata) -> !cucatch.ptr<global>

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{each dimension needs an index and an extent, both i64}}
%o = cucatch.narrow_metadata <name = "x", type = "f32"> (%m, %a : !cucatch.metadata, i64) -> !cucatch.metadata
