"""A job that calls for the timers late, and whose loader has a worker with a Python of its own."""

import time

import torch
import torch.distributed as dist

import lagline


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        with lagline.phase("decode"):
            return torch.nn.Linear(4, 4)(torch.ones(4)).detach()


if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters())
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    lagline.instrument()
    for batch in torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context="spawn"):
        for _microbatch in range(2):
            model(batch).sum().backward()
        optimizer.step()
    dist.destroy_process_group()
    # PyTorch aborts if Python shuts down while a gloo thread is still freeing its last operation.
    time.sleep(0.5)
