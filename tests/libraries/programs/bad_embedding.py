"""A word is outside the vocabulary. The error surfaces several calls after the lookup."""

import torch

table, weights = torch.ones(100, 64, device="cuda"), torch.ones(64, 64, device="cuda")
for last in (98, 99, 100):
    words = torch.tensor([1, 2, last], device="cuda")
    torch.cuda._sleep(500_000_000 if last == 100 else 1)  # lets the host get ahead
    hidden = torch.embedding(table, words)  # <- culprit
    for _ in range(3):
        hidden = (hidden @ weights).relu() + 1
    total = hidden.sum()
    if last == 100:
        print("all are queued", flush=True)
    print(total.item())
