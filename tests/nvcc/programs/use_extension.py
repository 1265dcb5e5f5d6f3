"""Builds and calls extension.cu. Its argument is how many elements the output tensor lacks."""

import ctypes
import sys
from pathlib import Path

import torch
from torch.utils.cpp_extension import load

source = Path(__file__).with_name("extension.cu")
library = ctypes.CDLL(load("doubling", [str(source)], is_python_module=False))
for missing in map(int, sys.argv[1:]):
    values = torch.arange(100, dtype=torch.float32).cuda()
    doubled = torch.empty(100 - missing, device="cuda")  # the allocator rounds this up to 512 bytes
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (values, doubled)]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    status = library.run_double_all(*pointers, len(values), stream)
    print(status, doubled.cpu().sum().item())
