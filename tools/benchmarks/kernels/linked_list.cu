struct Node {
  const Node* next;
  long long value;
};

extern "C" __global__ void linked_list(const Node* const* heads, long long* sums, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  long long sum = 0;
  for (const Node* node = heads[i]; node; node = node->next) sum += node->value;
  sums[i] = sum;
}
