"""Loops under torch.compile. Each returns what the compiler did. With BARE set, lagline is never imported."""

import os
from contextlib import nullcontext

import torch
from scenes import main, scene
from torch import nn
from torch._dynamo.utils import counters

if os.environ.get("BARE"):
    phase, decorated = nullcontext, lambda _: lambda function: function
else:
    from lagline import phase
    from lagline import phase as decorated

graphs = []


def backend(graph, _):
    graphs.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
    return graph.forward


class Model(nn.Module):
    def __init__(self, has_break=False):
        super().__init__()
        self.first, self.last, self.has_break = nn.Linear(4, 4), nn.Linear(4, 1), has_break
        self.first.register_forward_hook(lambda _, __, output: output * 2)

    def forward(self, inputs):
        with phase("first"):
            hidden = self.first(inputs)
            if self.has_break:
                torch._dynamo.graph_break()
            hidden = hidden.relu()
        return self.head(hidden).sum()

    @decorated("head")
    def head(self, hidden):
        return self.last(hidden)


def run(model, forward=None, step=None):
    optimizer = torch.optim.Adam(model.parameters())
    for batch in torch.utils.data.DataLoader(torch.randn(4, 4)):
        if step:
            step(batch, optimizer)
        else:
            (forward or model)(batch).backward()
            optimizer.step()
        optimizer.zero_grad()
    weights = [weights.tolist() for weights in model.parameters()]
    return {"graphs": graphs, "breaks": sum(counters["graph_break"].values()), "weights": weights}


@scene
def whole_graph():
    return run(torch.compile(Model(), backend=backend, fullgraph=True))


@scene
def broken_graph():
    return run(torch.compile(Model(has_break=True), backend=backend))


@scene
def built_in_module():
    model = torch.compile(nn.Linear(4, 1), backend=backend, fullgraph=True)
    return run(model)


@scene
def in_place():
    model = Model()
    model.compile(backend=backend)
    return run(model)


@scene
def function():
    model = Model()
    return run(model, torch.compile(lambda batch: model(batch) * 2, backend=backend, fullgraph=True))


@scene
def whole_step():
    model = Model()

    @torch.compile(backend=backend)
    def step(batch, optimizer):
        model(batch).backward()
        optimizer.step()

    return run(model, step=step)


@scene(ranks=2)
def data_parallel():
    return run(torch.compile(nn.parallel.DistributedDataParallel(Model()), backend=backend))


@scene(ranks=2)
def collective():
    model = Model()

    @torch.compile(backend=backend, fullgraph=True)
    def forward(batch):
        torch.distributed.all_reduce(batch)
        return model(batch)

    return run(model, forward)


if __name__ == "__main__":
    # The first compilation imports much, and the scenes can share that.
    torch.compile(lambda tensor: tensor + 1, backend="eager")(torch.ones(1))
    main()
