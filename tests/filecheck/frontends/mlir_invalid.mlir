// What the MLIR front end cannot translate is named, at its line.
// RUN: cucatch-opt %s --convert-gpu --split-input-file --verify-diagnostics

gpu.module @m {
  gpu.func @k(%x: f32, %c: i1) kernel {
    scf.if %c {
      // expected-error @below {{unsupported operation 'gpu.subgroup_mma_constant_matrix': lower the file to PTX}}
      %r = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<16x16xf32, "COp">
    }
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k() kernel {
    // expected-error @below {{unsupported type vector<[4]xi32> in 'arith.constant'}}
    %v = arith.constant dense<1> : vector<[4]xi32>
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{unsupported type f8E5M2 in 'gpu.func'}}
  gpu.func @k(%x: memref<4xf8E5M2>) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{unsupported kernel argument of type memref<4xf32, 3}}
  gpu.func @k(%x: memref<4xf32, 3>) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{unsupported memory space 9}}
  gpu.func @k(%x: memref<4xf32, 9>) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{unsupported layout affine_map}}
  gpu.func @k(%x: memref<4xf32, affine_map<(i) -> (i mod 2)>>) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k(%n: index) kernel {
    // expected-error @below {{unsupported allocation of memref<?xf32, 3}}
    %b = memref.alloca(%n) : memref<?xf32, 3>
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k(%n: index, %b: memref<f32>) kernel {
    %d = memref.dim %b, %n : memref<f32>
    %two = arith.constant 2 : index
    // expected-error @below {{unsupported dimension 2 at rank 0}}
    %e = memref.dim %b, %two : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @m {
  func.func @again() {
    // expected-error @below {{unsupported recursive call of @again}}
    func.call @again() : () -> ()
    func.return
  }
  gpu.func @k() kernel {
    func.call @again() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @m {
  func.func private @elsewhere()
  gpu.func @k() kernel {
    // expected-error @below {{unsupported call of @elsewhere, which has no body here}}
    func.call @elsewhere() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k() kernel {
    // expected-error @below {{unsupported use of @missing}}
    %b = memref.get_global @missing : memref<4xf32>
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k(%x: f32) kernel {
    // expected-error @below {{unsupported operation 'arith.frobnicate'}}
    %y = arith.frobnicate %x : f32
    gpu.return
  }
}

// -----

gpu.module @m {
  gpu.func @k(%x: f32) kernel {
    // expected-error @below {{Unexpected attribute f32}}
    %y = arith.addi %x, %x : f32
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{unknown address space 'texture'}}
  gpu.func @k(%x: memref<4xf32, #gpu.address_space<texture>>) kernel {
    gpu.return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{'a.b' cannot be the name of a PTX kernel}}
  gpu.func @a.b() kernel {
    gpu.return
  }
}

// -----

// expected-error @below {{found no kernel}}
builtin.module {
  func.func private @host()
}

// -----

gpu.module @m {
  gpu.func @k(%b: memref<f32>) kernel {
    // expected-error @below {{values used but not defined: [%typo]}}
    memref.store %typo, %b[] : memref<f32>
    gpu.return
  }
}
