"""Profiles five launches, twice: `python profiled.py first|later`."""

import sys

import torch
from torch.profiler import ProfilerActivity, profile


def work():
    x = torch.ones(1000).cuda()
    for _ in range(5):
        x.mul_(2)
    assert x.tolist() == [32] * 1000


if sys.argv[1] == "later":
    work()
for _ in range(2):
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        work()
    kernels = [event for event in profiler.events() if "elementwise_kernel" in event.name]
    print("saw", len(kernels), "kernels", flush=True)
    work()
