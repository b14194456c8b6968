"""A small DDP job on gloo that knows nothing of lagline, with a fault of your choice. It needs no GPU.

Sleeps stand for the time that a real model would take, so four ranks can share two cores.

    lagline record --store runs -- torchrun --nproc-per-node 4 train.py --fault compute
"""

import argparse
import datetime
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

BATCH, FEATURES = 8, 64
LOAD_SECONDS, FORWARD_SECONDS, BACKWARD_SECONDS = 0.005, 0.06, 0.12


def has_fault(args: argparse.Namespace, fault: str, step: int) -> bool:
    """Whether this rank has `fault` in this step."""
    return bool(args.fault == fault and dist.get_rank() == args.rank and args.from_step <= step < args.until_step)


class Samples(Dataset):
    """Random samples that take time to fetch."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    def __len__(self) -> int:
        return int(self.args.steps * BATCH)

    def __getitems__(self, indices: list[int]) -> list[torch.Tensor]:
        step = indices[0] // BATCH
        time.sleep(LOAD_SECONDS + 0.12 * has_fault(self.args, "loader", step))
        if has_fault(self.args, "hang", step):
            time.sleep(3600)
        return [torch.randn(FEATURES) for _ in indices]


class Wait(torch.autograd.Function):
    """Takes as long as the layers of a larger model, times `slowdown`, and changes nothing."""

    @staticmethod
    def forward(ctx: Any, activations: torch.Tensor, slowdown: float) -> torch.Tensor:
        ctx.slowdown = slowdown
        time.sleep(FORWARD_SECONDS * slowdown)
        return activations.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        time.sleep(BACKWARD_SECONDS * ctx.slowdown)
        return gradients[0], None


class Model(nn.Module):
    """Two layers, with the wait between them."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(FEATURES, 128), nn.Linear(128, 1)

    def forward(self, inputs: torch.Tensor, slowdown: float) -> torch.Tensor:
        return self.last(Wait.apply(self.first(inputs), slowdown))


def main() -> None:
    """Runs one rank."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--fault", choices=["compute", "loader", "hang"])
    parser.add_argument("--rank", type=int, default=2)
    parser.add_argument("--from-step", type=int, default=30)
    parser.add_argument("--until-step", type=int, default=10**9)
    args = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("gloo", timeout=datetime.timedelta(minutes=10))
    model = DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, inputs in enumerate(DataLoader(Samples(args), batch_size=BATCH)):
        loss = model(inputs, 1.6 if has_fault(args, "compute", step) else 1.0).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()
    # PyTorch aborts if Python shuts down while a gloo thread is still freeing its last operation.
    time.sleep(0.5)


if __name__ == "__main__":
    main()
