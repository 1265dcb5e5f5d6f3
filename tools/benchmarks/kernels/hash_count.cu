// Linear probing in a table whose capacity is a power of two. Key 0 marks an empty slot.
extern "C" __global__ void hash_count(const unsigned* keys, unsigned* counts, unsigned capacity,
                                      const unsigned* queries, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    unsigned key = queries[i], slot = (key * 2654435761u >> 7) & (capacity - 1);
    while (keys[slot] != 0 && keys[slot] != key) slot = (slot + 1) & (capacity - 1);
    if (keys[slot] == key) atomicAdd(&counts[slot], 1);
  }
}
