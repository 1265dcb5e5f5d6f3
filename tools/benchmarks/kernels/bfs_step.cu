// One level of a breadth-first search. Threads that race store the same value.
extern "C" __global__ void bfs_step(const int* starts, const int* edges, const int* level,
                                    unsigned char* next, int current, int vertices) {
  int v = blockIdx.x * blockDim.x + threadIdx.x;
  if (v >= vertices || level[v] != current) return;
  for (int e = starts[v]; e < starts[v + 1]; ++e) {
    int neighbour = edges[e];
    if (level[neighbour] < 0) next[neighbour] = 1;
  }
}
