// What the verifier asks of ops of any dialect.
// RUN: cucatch-opt %s --split-input-file --verify-diagnostics

// A use before its definition.
ptx.func <name = "f"> {
  // expected-error @below {{operand 0 does not dominate this use}}
  "test.op"(%n) : (i32) -> ()
  %n = ptx.undef : i32
  ptx.ret
}

// -----

// A value that is its own operand.
ptx.func <name = "f"> {
  // expected-error @below {{operand 0 does not dominate this use}}
  %n = "test.op"(%n) : (i32) -> i32
  ptx.ret
}

// -----

// A definition on only one path.
ptx.func <name = "f"> {
  %p = ptx.undef : i1
  ptx.br (%p : i1) ^one, ^join
^one:
  %n = ptx.undef : i32
  ptx.br ^join
^join:
  // expected-error @below {{operand 0 does not dominate this use}}
  "test.op"(%n) : (i32) -> ()
  ptx.ret
}

// -----

// A definition that cannot be reached.
ptx.func <name = "f"> {
  ptx.br ^live
^dead:
  %n = ptx.undef : i32
  ptx.br ^live
^live:
  // expected-error @below {{operand 0 does not dominate this use}}
  "test.op"(%n) : (i32) -> ()
  ptx.ret
}

// -----

// A result used inside its own op.
ptx.func <name = "f"> {
  %n = "test.op"() ({
    // expected-error @below {{operand 0 does not dominate this use}}
    "test.termop"(%n) : (i32) -> ()
  }) : () -> i32
  ptx.ret
}

// -----

// No error: the order of blocks in the text does not matter, nor does dead code.
ptx.func <name = "f"> {
  ptx.br ^first
^second:
  "test.op"(%n) : (i32) -> ()
  ptx.ret
^dead:
  "test.op"(%n) : (i32) -> ()
  ptx.ret
^first:
  %n = ptx.undef : i32
  ptx.br ^second
}

// -----

ptx.func <name = "f"> {
  // expected-error @below {{a terminator must be the last op of its block}}
  ptx.ret
  ptx.ret
}

// -----

ptx.func <name = "f"> {
  // expected-error @below {{it ends a block, but is not a terminator}}
  %n = ptx.undef : i32
}

// -----

// expected-error @below {{a block is empty, but needs a terminator}}
ptx.func <name = "f"> {
  ptx.br ^next
^next:
}

// -----

// expected-error @below {{this IR has format 99, and this cucatch reads format}}
builtin.module attributes {ptx.header = #ptx.header<version = "8.0", target = "sm_80", format = 99>} {
}
