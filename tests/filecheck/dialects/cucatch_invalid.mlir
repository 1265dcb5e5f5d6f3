// What the cucatch dialect refuses.
// RUN: cucatch-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the memory space must be one of: global, shared}}
%p = "test.op"() : () -> !cucatch.ptr<texture>

// -----

// expected-error @below {{Expected 1 operand, but got 0}}
%m = cucatch.read_metadata <> ( : ) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{i64 should be of base attribute cucatch.metadata}}
%t = cucatch.tag (%a, %a : i64, i64) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{Expected one of i32, i64, but got i1}}
%t = cucatch.strip (%flag : i1) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{the size must be given once, as a field or as an operand}}
%o = cucatch.object_metadata <size = 4> (%a, %n : i64, i32) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{Expected attribute i1 but got i32}}
%s = cucatch.select_metadata (%m, %m, %n : !cucatch.metadata, !cucatch.metadata, i32) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{the pointer must be used by exactly one access}}
%p = cucatch.oob_check <site = 0> (%a, %m : i64, !cucatch.metadata) -> !cucatch.ptr<global>

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{Expected 2 result types, but got 1}}
%o = cucatch.extent <space = "global"> (%a, %m : i64, !cucatch.metadata) -> i64

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{expected one of: always safe}}
%p = cucatch.pointer <site = 0, status = "fine"> (%a, %m : i64, !cucatch.metadata) -> !cucatch.ptr<global>

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{each dimension needs an index and an extent, both i64}}
%o = cucatch.narrow_metadata <name = "x", type = "f32"> (%m, %a : !cucatch.metadata, i64) -> !cucatch.metadata

// -----

%a, %n, %flag, %m = "test.op"() : () -> (i64, i32, i1, !cucatch.metadata)
// expected-error @below {{operand 'rank' at position 1 does not verify}}
%o = "cucatch.map_metadata"(%m, %flag) : (!cucatch.metadata, i1) -> !cucatch.metadata
