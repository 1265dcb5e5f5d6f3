// In-kernel malloc and free.
#include "common.cuh"

KERNEL heap_overflow_write(int* out, int count, int i) {
  int* p = (int*)malloc(count * sizeof(int));
  fill(p, count, 1);
  p[i] = 99;  // bug: heap_overflow_write
  out[0] = total(p, count);
  free(p);
}

KERNEL heap_freed_in_loop_read(int* out, int count, int free_at) {
  int* p = (int*)malloc(count * sizeof(int));
  fill(p, count, 1);
  int sum = 0;
  for (int i = 0; i < count; ++i) {
    sum += p[i];  // bug: heap_freed_in_loop_read
    if (i == free_at) free(p);
  }
  out[0] = sum;
}

KERNEL heap_create(int* out, int** slot) {
  *slot = new int[8];
  fill(*slot, 8, 1);
}

KERNEL heap_destroy(int* out, int** slot) { delete[] *slot; }

KERNEL heap_use(int* out, int** slot, int i) {
  int* p = *slot;
  out[0] = p[i];  // bug: heap_later_kernel_read heap_freed_earlier_read
}

KERNEL heap_double_free(int* out, int again) {
  int* p = (int*)malloc(32);
  fill(p, 8, 1);
  out[0] = total(p, 8);
  free(p);
  if (again)
    free(p);  // bug: heap_double_free
}

KERNEL heap_interior_free(int* out, int skip) {
  int* p = (int*)malloc(64);
  fill(p, 16, 1);
  out[0] = total(p, 16);
  free(p + skip);  // bug: heap_interior_free
}
