"""Trains a small model with DistributedDataParallel, on one accelerator for each rank.

  torchrun -r 1 -t 1 --nproc_per_node 4 ddp.py [--backend gloo] [--save FILE]
"""

import argparse

import torch
import torch.distributed as dist
from torch import nn

import ualpod.torch  # noqa: F401 (adds the backend)


def train(steps: int = 50) -> nn.Module:
    torch.manual_seed(dist.get_rank())  # DistributedDataParallel starts all from rank 0's weights.
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.05, momentum=0.9)
    for step in range(1, steps + 1):
        inputs = torch.randn(32, 16)
        loss = nn.functional.mse_loss(parallel(inputs), inputs[:, :4].sum(1, keepdim=True).sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and step % 10 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="ualpod")
    parser.add_argument("--save", metavar="FILE", help="where rank 0 writes the weights")
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    weights = train().state_dict()
    if options.save and dist.get_rank() == 0:
        torch.save(weights, options.save)
    dist.destroy_process_group()
