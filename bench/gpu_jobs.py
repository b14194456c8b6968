"""The jobs that `gpu.py` records. Their kernels last a known time, since they spin on the GPU's own clock."""

import argparse
import ctypes
import os
import statistics
import time

import torch
import torch.distributed as dist
from torch import nn

STEPS = 40
SPIN_MS = (0.2, 2.0, 20.0)
LATE_FROM_STEP, LATE_MS = 20, 60.0
REDUCED_FLOATS = 1 << 16

SPIN = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry spin(.param .u64 nanoseconds) {
    .reg .u64 now, end;
    .reg .pred is_early;
    ld.param.u64 end, [nanoseconds];
    mov.u64 now, %globaltimer;
    add.u64 end, end, now;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 is_early, now, end;
    @is_early bra again;
    ret;
}
"""


class Spinner:
    """Launches the kernel through the driver, so that no toolkit is needed."""

    def __init__(self) -> None:
        torch.zeros(1, device="cuda")
        self.driver, module, self.kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), SPIN)
        self.call("cuModuleGetFunction", ctypes.byref(self.kernel), module, b"spin")

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def spin(self, milliseconds: float) -> None:
        nanoseconds = ctypes.c_uint64(round(milliseconds * 1e6))
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(nanoseconds))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self.call("cuLaunchKernel", self.kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)


def ranges() -> None:
    """Each step has a range round each spin, one on another stream, and one round a graph's replay."""
    import lagline

    spinner, side, graph = Spinner(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    for step in range(STEPS):
        with lagline.step():
            # The stream is busy while the ranges are enqueued, so that none of them includes a launch's delay.
            spinner.spin(5.0)
            for milliseconds in SPIN_MS:
                with lagline.phase(f"spin {milliseconds}"):
                    spinner.spin(milliseconds)
            if step == 1:
                with torch.cuda.graph(graph), lagline.phase("captured"):
                    spinner.spin(3.0)
            if step > 1:
                with lagline.phase("replay 3.0"):
                    graph.replay()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side), lagline.phase("side 7.0"):
                spinner.spin(7.0)
            torch.cuda.synchronize()


def collectives() -> None:
    """Rank 1 comes late to an all-reduce from a known step on."""
    import lagline

    rank, devices = int(os.environ["RANK"]), torch.cuda.device_count()
    if devices == 1:
        # NCCL refuses two ranks on one GPU, unless it takes them for two machines.
        os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="=lo", NCCL_NET="Socket", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(rank % devices)
    dist.init_process_group("nccl")
    numbers = torch.ones(REDUCED_FLOATS, device="cuda")
    for step in range(STEPS):
        with lagline.step():
            time.sleep(0.1 + LATE_MS / 1e3 * (rank == 1 and step >= LATE_FROM_STEP))
            with lagline.phase("reduce"):
                dist.all_reduce(numbers, dist.ReduceOp.MAX)
            torch.cuda.synchronize()
            (dist.send if rank == 0 else dist.recv)(numbers, 1 - rank)
            torch.cuda.synchronize()
    dist.destroy_process_group()


def training() -> None:
    """Trains a transformer of 300 million parameters, and prints its median step time in milliseconds."""
    layer = nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0.0, batch_first=True, device="cuda")
    model = nn.TransformerEncoder(layer, 24, enable_nested_tensor=False).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0, fused=True)
    inputs, ends = torch.randn(16, 1024, 1024, device="cuda", dtype=torch.bfloat16), []
    for _ in range(2 * STEPS):
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        ends.append(time.perf_counter())
    print(statistics.median(1e3 * (end - start) for start, end in zip(ends[20:], ends[21:], strict=False)))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (ranges, collectives, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
