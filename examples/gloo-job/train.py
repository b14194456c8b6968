"""A small PyTorch DDP job on gloo that records a profiler trace for each rank, with a fault of your choice.

It needs no GPU. The model is tiny, and sleeps stand for the time that a real one and its data would take,
so four ranks can share two cores without slowing each other.

    python train.py --out traces --fault loader --ranks 2
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import ProfilerActivity, profile, record_function, schedule
from torch.utils.data import DataLoader, Dataset

HOST = "node0"
BATCH, FEATURES, CLASSES = 8, 64, 10
LOAD_SECONDS, FORWARD_SECONDS, BACKWARD_SECONDS = 0.02, 0.06, 0.12
UNRECORDED_STEPS = 3
KEPT_KEYS = ("schemaVersion", "distributedInfo", "displayTimeUnit", "baseTimeNanoseconds", "traceEvents")


def delay(args: argparse.Namespace, fault: str, rank: int, step: int) -> float:
    """The seconds that `fault` adds to this step of this rank."""
    is_due = step in args.at_steps if args.at_steps else step >= args.from_step
    return args.delay_ms / 1000 if args.fault == fault and rank in args.ranks and is_due else 0.0


class Samples(Dataset):
    """Random samples that take time to fetch."""

    def __init__(self, args: argparse.Namespace, rank: int) -> None:
        self.args, self.rank = args, rank
        count = (UNRECORDED_STEPS + args.steps) * BATCH
        self.inputs, self.labels = torch.randn(count, FEATURES), torch.randint(CLASSES, (count,))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitems__(self, indices: list[int]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        time.sleep(LOAD_SECONDS + delay(self.args, "loader", self.rank, indices[0] // BATCH))
        return [(self.inputs[index], self.labels[index]) for index in indices]


class Layers(torch.autograd.Function):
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


def train(rank: int, args: argparse.Namespace, scratch: Path) -> None:
    """Runs one rank."""
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    dist.init_process_group("gloo", (scratch / "rendezvous").as_uri(), rank=rank, world_size=args.world_size)
    model = DistributedDataParallel(nn.Sequential(nn.Linear(FEATURES, 128), nn.ReLU(), nn.Linear(128, CLASSES)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(Samples(args, rank), batch_size=BATCH)
    raw_trace = scratch / f"{rank}.json"

    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=1, warmup=UNRECORDED_STEPS - 1, active=args.steps, repeat=1),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(str(raw_trace)),
        record_shapes=True,
    ) as profiler:
        for step, (inputs, labels) in enumerate(loader):
            if stall := delay(args, "stall", rank, step):
                with record_function("flush_logs"):
                    time.sleep(stall)
            slowdown = 1 + delay(args, "compute", rank, step) / (FORWARD_SECONDS + BACKWARD_SECONDS)
            with record_function("forward"):
                loss = nn.functional.cross_entropy(Layers.apply(model(inputs), slowdown), labels)
            with record_function("backward"):
                loss.backward()
            with record_function("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            profiler.step()

    dist.barrier()
    dist.destroy_process_group()
    publish(raw_trace, args.out / f"rank{rank}.pt.trace.json.gz")


def publish(raw_trace: Path, target: Path) -> None:
    """Writes the trace without the metadata that names this machine and its folders."""
    trace = json.loads(raw_trace.read_text())
    kept = {"host_name": HOST} | {key: trace[key] for key in KEPT_KEYS if key in trace}
    target.write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the traces")
    parser.add_argument("--world-size", type=int, default=4, help="how many ranks (default: 4)")
    parser.add_argument(
        "--steps", type=int, default=8, help=f"how many steps to record, from step {UNRECORDED_STEPS} (default: 8)"
    )
    parser.add_argument(
        "--fault",
        choices=["none", "loader", "compute", "stall"],
        default="none",
        help="a slow data loader, slow forward and backward passes, or a host stall before the forward pass",
    )
    parser.add_argument("--ranks", type=int, nargs="+", default=[2], help="the faulty ranks (default: 2)")
    parser.add_argument("--delay-ms", type=float, default=150, help="what the fault adds to a step (default: 150)")
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--from-step", type=int, default=0, help="the first faulty step (default: 0)")
    when.add_argument("--at-steps", type=int, nargs="+", help="the only faulty steps")
    args = parser.parse_args()
    if args.fault != "none" and not all(0 <= rank < args.world_size for rank in args.ranks):
        parser.error(f"--ranks must lie between 0 and {args.world_size - 1}")
    return args


def main() -> None:
    args = parse_arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as scratch:
        mp.spawn(train, (args, Path(scratch)), nprocs=args.world_size)


if __name__ == "__main__":
    main()
