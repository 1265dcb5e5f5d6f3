struct Node {
  const Node *left, *right;
  long long key, value;
};

extern "C" __global__ void tree_search(const Node* root, const int* queries, long long* found,
                                       int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int key = queries[i];
  const Node* node = root;
  while (node && node->key != key) node = key < node->key ? node->left : node->right;
  found[i] = node ? node->value : -1;
}
