#include "common.cuh"

// One array, alone in its frame.

KERNEL local_overflow_read(int* out, int i) {
  int a[16];
  FILL(a, 16, out[1]);
  out[0] = a[i];  // bug: local_overflow_read
}

KERNEL local_overflow_write(int* out, int count, int j) {
  int a[16];
  for (int k = 0; k < count; ++k)
    a[k] = out[k];  // bug: local_overflow_write
  out[0] = a[j];
}

KERNEL local_far_read(int* out, int i) {
  int a[16];
  FILL(a, 16, out[1]);
  out[0] = a[i * 8];  // bug: local_far_read
}

KERNEL local_underflow_write(int* out, int i) {
  int a[16];
  fill(a, 16, 1);
  a[i] = 99;  // bug: local_underflow_write
  out[0] = total(a, 16);
}

// From one array into another in the same frame.

KERNEL local_sibling_read(int* out, int i, int j) {
  int before[16], a[16], after[16];
  FILL(before, 16, out[1]);
  FILL(a, 16, out[2]);
  FILL(after, 16, out[3]);
  out[0] = a[i];  // bug: local_sibling_read
  out[1] = before[j] + after[j];
}

KERNEL local_sibling_write(int* out, int i, int j) {
  int before[16], a[16], after[16];
  FILL(before, 16, out[1]);
  FILL(a, 16, out[2]);
  FILL(after, 16, out[3]);
  a[i] = 99;  // bug: local_sibling_write
  out[0] = before[j] + a[j] + after[j];
}

KERNEL local_sibling_far_read(int* out, int row) {
  int before[32], m[4][4], after[32];
  fill(before, 32, 1);
  fill(&m[0][0], 16, 2);
  fill(after, 32, 3);
  out[0] = m[row][2];  // bug: local_sibling_far_read
}

KERNEL local_sibling_far_write(int* out, int i) {
  int before[32], a[8], after[32];
  fill(before, 32, 1);
  fill(a, 8, 2);
  fill(after, 32, 3);
  a[i] = 99;  // bug: local_sibling_far_write
  out[0] = total(before, 32) + total(a, 8) + total(after, 32);
}

// A callee's array, overflowing towards its caller's frame.

FUNCTION int read_own(int i) {
  int own[8];
  fill(own, 8, 5);
  return own[i];  // bug: local_callee_read local_callee_far_read
}

FUNCTION int write_own(int i) {
  int own[8];
  fill(own, 8, 5);
  own[i] = 99;  // bug: local_callee_write local_callee_far_write
  return total(own, 8);
}

KERNEL local_callee(int* out, int write, int i) {
  int outer[64];
  fill(outer, 64, 1);
  out[0] = write ? write_own(i) : read_own(i);
  out[1] = total(outer, 64);
}

// A caller's array, overflowed by the function that it is passed to.

FUNCTION int read_passed(const int* p, int i) {
  return p[i];  // bug: local_passed_read local_passed_far_read
}

FUNCTION void write_passed(int* p, int i) {
  p[i] = 99;  // bug: local_passed_write local_passed_far_write
}

KERNEL local_passed(int* out, int write, int i) {
  int before[32], a[12], after[32];
  fill(before, 32, 1);
  fill(a, 12, 2);
  fill(after, 32, 3);
  if (write) write_passed(a, i);
  else out[0] = read_passed(a, i);
  out[1] = total(before, 32) + total(a, 12) + total(after, 32);
}
