#include "common.cuh"

KERNEL read_buffer(int* out, const int* data) {
  out[threadIdx.x] = data[threadIdx.x];  // bug: freed_read freed_managed_reused_read
}

KERNEL write_buffer(int* out, int* data) {
  data[threadIdx.x] = 99;  // bug: freed_managed_write
}

KERNEL write_through_table(int* out, int** rows) {
  int* row = rows[0];
  row[threadIdx.x] = 99;  // bug: freed_reused_write
}

// Leaves in *slot a pointer to its own array, or to the one that it was given.
FUNCTION void choose_scratch(int** slot, int* given, int use_own) {
  int own[8];
  fill(own, 8, 10);
  *slot = use_own ? own : given;
}

KERNEL scope_read(int* out, int use_own, int i) {
  int kept[8], *scratch;
  fill(kept, 8, 1);
  choose_scratch(&scratch, kept, use_own);
  out[0] = scratch[i];  // bug: scope_read
}

KERNEL scope_write(int* out, int use_own, int i) {
  __shared__ int* scratch;
  int kept[8];
  fill(kept, 8, 1);
  choose_scratch(&scratch, kept, use_own);
  scratch[i] = 99;  // bug: scope_write
  out[0] = total(kept, 8);
}

// These two have a live array where the dead one was.

FUNCTION int read_in_new_frame(const int* stale, int i) {
  int fresh[8];
  fill(fresh, 8, 20);
  int v = stale[i];  // bug: scope_reused_read
  return v + total(fresh, 8);
}

FUNCTION int write_in_new_frame(int* stale, int i) {
  int fresh[8];
  fill(fresh, 8, 20);
  stale[i] = 99;  // bug: scope_reused_write
  return total(fresh, 8);
}

KERNEL scope_reused(int* out, int use_own, int write, int i) {
  int kept[8], *scratch;
  fill(kept, 8, 1);
  choose_scratch(&scratch, kept, use_own);
  out[0] = write ? write_in_new_frame(scratch, i) : read_in_new_frame(scratch, i);
  out[1] = total(kept, 8);
}
