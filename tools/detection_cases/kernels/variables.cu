// Module-level variables, and pointers that arrive in unusual ways.
#include "common.cuh"

__device__ int device_table[10], device_neighbour[64];
__constant__ int constant_table[6] = {2, 3, 5, 7, 11, 13}, constant_neighbour[64] = {1};
__managed__ int managed_table[10], managed_neighbour[64];

KERNEL device_variable_write(int* out, int i) {
  device_table[i] = 99;  // bug: device_variable_write
  out[0] = total(device_table, 10) + total(device_neighbour, 64);
}

KERNEL constant_variable_read(int* out, int i, int j) {
  out[0] = constant_table[i];  // bug: constant_variable_read
  out[1] = constant_neighbour[j];
}

KERNEL managed_variable_write(int* out, int i) {
  managed_table[i] = 99;  // bug: managed_variable_write
  out[0] = total(managed_table, 10) + total(managed_neighbour, 64);
}

struct Views {
  const int* in;
  int* rows[3];
};

KERNEL by_value_read(int* out, Views views, int i) {
  out[0] = views.in[i];  // bug: by_value_read
}

KERNEL by_value_indexed_write(int* out, Views views, int row, int i) {
  int* chosen = views.rows[row];
  chosen[i] = 99;  // bug: by_value_indexed_write
}

FUNCTION int from_front(const int* p, int i) { return p[i]; }

FUNCTION int from_back(const int* p, int i) {
  return p[15 - i];  // bug: indirect_call_read
}

__device__ int (*readers[2])(const int*, int) = {from_front, from_back};

KERNEL indirect_call_read(int* out, const int* data, int which, int i) {
  out[0] = readers[which](data, i);
}

struct Writer {
  __device__ virtual void put(int* p, int i) const { p[0] = i; }
};

struct IndexedWriter : Writer {
  __device__ void put(int* p, int i) const override {
    p[i] = 99;  // bug: virtual_call_write
  }
};

FUNCTION void put_with(const Writer& writer, int* p, int i) { writer.put(p, i); }

KERNEL virtual_call_write(int* out, int i) {
  int a[8];
  fill(a, 8, 1);
  put_with(Writer(), a, i);
  put_with(IndexedWriter(), a, i);
  out[0] = total(a, 8);
}

KERNEL any_space(int* out, int* data, int space, int i) {
  __shared__ int in_shared[16];
  int in_local[16];
  fill(in_shared, 16, 1);
  fill(in_local, 16, 2);
  int* p = space == 0 ? data : space == 1 ? in_shared : in_local;
  p[i] = 99;  // bug: generic_global_write generic_shared_write generic_local_write
  out[0] = total(p, 16);
}

FUNCTION int descend(const int* parent, int depth, int i) {
  int own[4];
  fill(own, 4, depth);
  if (depth == 0)
    return parent[i];  // bug: recursion_read
  return descend(own, depth - 1, i) * 3 + own[1];
}

KERNEL recursion_read(int* out, int depth, int i) { out[0] = descend(out, depth, i); }

KERNEL alloca_write(int* out, int count, int i) {
  int* p;
  // NVRTC has no alloca; this is what nvcc makes of it.
  asm volatile("alloca.u64 %0, %1, 16; cvta.local.u64 %0, %0;" : "=l"(p) : "l"(count * sizeof(int)));
  fill(p, count, 1);
  p[i] = 99;  // bug: alloca_write
  out[0] = total(p, count);
}

KERNEL vector_read(int* out, const int4* data) {
  int4 v = *data;  // bug: misaligned_read vector_across_end_read null_read host_pointer_read
  out[0] = v.x + v.y + v.z + v.w;
}
