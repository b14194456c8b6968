"""A job on gloo whose rank 1 fails after some steps, in the way that its argument names."""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

STEPS, BAD_STEP, BAD_RANK = 30, 12, 1
fault = sys.argv[1]
is_first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"


def fail():
    if fault == "raise" or (fault == "restart" and is_first_attempt):
        raise KeyError("labels")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        time.sleep(600)


# Each attempt has a store of its own, so that it never reads the addresses of the one before.
store = f"file://{sys.argv[2]}-{os.environ['TORCHELASTIC_RESTART_COUNT']}"
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
for step in range(1, STEPS + 1):
    if (rank, step) == (BAD_RANK, BAD_STEP):
        fail()
    options = dist.AllreduceOptions()
    options.timeout = timedelta(seconds=3 if fault == "hang" and step == BAD_STEP else 300)
    dist.group.WORLD.allreduce([torch.ones(4)], options).wait()
    if rank == 0:
        print(f"step {step}/{STEPS}: train loss 1.0 (100.0 ms, 1 tok/s)", flush=True)
dist.barrier()
dist.destroy_process_group()
