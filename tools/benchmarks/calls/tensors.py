"""Random PyTorch tensors that are the same in each process."""

import torch


def _seeded(seed: int) -> dict[str, object]:
    return {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(seed)}


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16, seed: int = 0) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, **_seeded(seed))


def labels(limit: int, *shape: int) -> torch.Tensor:
    return torch.randint(limit, shape, **_seeded(0))
