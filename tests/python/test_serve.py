"""pyarrow sends raw events to `lagline serve`, as docs/serve.md shows.

Run with the path of the binary in LAGLINE.
"""

import json
import os
import subprocess
import urllib.request

import duckdb
import pyarrow as pa
import pytest
from pyarrow import flight

TOKEN = "a-long-random-word"
AUTHORIZED = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {TOKEN}".encode())], timeout=240)
EVENTS = flight.FlightDescriptor.for_path("events")


@pytest.fixture
def serve(tmp_path):
    command = [os.environ["LAGLINE"], "serve", "--store", tmp_path, "--listen=127.0.0.1:0", "--metrics=127.0.0.1:0"]
    environment = os.environ | {"LAGLINE_TOKEN": TOKEN}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        server.address, server.metrics = (server.stderr.readline().split()[-1] for _ in range(2))
        yield server
        server.kill()


def step_of_four_ranks(step):
    """Rank 2 computes for twice as long from step 20, and the others wait for it."""
    compute = [200.0 if rank == 2 and step >= 20 else 100.0 + (step + rank) % 3 for rank in range(4)]
    whole = max(compute) + 10
    rows = [
        {"job": "llama", "rank": rank, "step": step, "kind": kind, "name": name, "duration_ms": duration}
        for rank, own in enumerate(compute)
        for kind, name, duration in [
            ("phase", "forward", own),
            ("collective", "all_reduce", whole - own),
            ("step", "step", whole),
        ]
    ]
    return pa.RecordBatch.from_pylist(rows)


def put(address, batch, options=AUTHORIZED):
    writer, _ = flight.connect(address).do_put(EVENTS, batch.schema, options)
    with writer:
        writer.write(batch)


def test_the_slow_rank_is_named_while_the_stream_is_open(serve, tmp_path):
    writer, replies = flight.connect(serve.address).do_put(EVENTS, step_of_four_ranks(0).schema, AUTHORIZED)
    with writer:
        for step in range(30):
            writer.write(step_of_four_ranks(step))
        heard = json.loads(replies.read().to_pybytes())
        assert (heard["change"], heard["job"], heard["ranks"], heard["first_step"]) == ("opened", "llama", [2], 20)
        assert json.loads(serve.stdout.readline()) == heard
        scrape = urllib.request.Request(serve.metrics, headers={"Authorization": f"Bearer {TOKEN}"})
        assert (
            b"\nlagline_connections 1\n"
            in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(scrape).read()
        )
    serve.terminate()
    assert serve.wait() == 0
    stored = duckdb.read_parquet(str(tmp_path / "events" / "*.parquet")).filter("kind = 'step'")
    assert stored.aggregate("count(*), max(duration_ns)").fetchall() == [(120, 210_000_000)]


def test_a_refused_stream_leaves_the_server_running(serve):
    with pytest.raises(flight.FlightUnauthenticatedError, match="a token is required"):
        put(serve.address, step_of_four_ranks(0), options=None)
    with pytest.raises(pa.ArrowInvalid, match=r"its columns \(fruit\) are not those of events"):
        put(serve.address, pa.record_batch({"fruit": ["fig"]}))
    put(serve.address, step_of_four_ranks(0))
    serve.terminate()
    assert serve.wait() == 0
