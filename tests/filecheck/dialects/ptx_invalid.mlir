// What the ptx dialect refuses.
// RUN: cucatch-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{the text names 1 results, not 0}}
ptx.arith "mov.u32 #0, 1"

// -----

// expected-error @below {{the text names 2 operands, not 0}}
%x = ptx.arith "add.s32 #0, %0, %1" -> i32

// -----

%n = ptx.undef : i32
// expected-error @below {{a guard must have type i1}}
ptx.inst "@%0 trap" (%n : i32)

// -----

// expected-error @below {{f32 should be of base attribute integer_type}}
%x = ptx.inst "mov.f32 #0, 0f00000000" -> f32

// -----

ptx.func <name = "f"> {
  // expected-error @below {{a branch needs a target}}
  "ptx.br"() : () -> ()
}

// -----

ptx.func <name = "f"> {
  // expected-error @below {{the operands do not match the targets' arguments}}
  ptx.br ^next
^next(%x: i32):
  ptx.ret
}

// -----

ptx.func <name = "f"> {
  %p = ptx.undef : i1
  // expected-error @below {{the selector must be an i32, or an i1 with two targets}}
  ptx.br (%p : i1) ^next, ^next, ^next
^next:
  ptx.ret
}

// -----

// expected-error @below {{the entry block must have no arguments and no predecessors}}
ptx.func <name = "f"> {
^entry:
  ptx.br ^entry
}

// -----

// expected-error @below {{each block must end in ptx.br, ptx.ret or ptx.exit}}
ptx.func <name = "f"> {
  "test.termop"() : () -> ()
}

// -----

// expected-error @below {{missing field 'name'}}
ptx.func <kernel = true>

// -----

// expected-error @below {{unknown field 'inline'}}
ptx.func <name = "f", inline = true>
