"""PyTorch: the tensors in its caching allocator, and the graphs of `torch.compile`."""
