"""Times how lagline reads and diagnoses training logs of 1 GB, beside awk, which only sums their step times."""

import sys
from pathlib import Path

import log_makers
import measure
from measure import Run

STEPS = "SELECT max(step) AS steps, sum(duration_ns) AS total_ns FROM events WHERE kind = 'step'"
MEGATRON = r"match($0, /per iteration \(ms\): [0-9.]+/) { n++; sum += substr($0, RSTART + 20) } END { print n }"
#: Each step's bar is drawn twice, and the line with its dict has one of the two.
HUGGING_FACE = r"/loss/ && match($0, /[0-9.]+s\/it/) { n++; sum += substr($0, RSTART) } END { print n }"
AWK = {"megatron": MEGATRON, "hugging-face": HUGGING_FACE, "nccl": MEGATRON}
#: Memory is also measured on a log of this share of the size.
SMALLER = 0.25
#: A bar's clock shows whole seconds, so the step at which it slows down is known only so well.
ONSET_STEPS = 100


def compare(lagline: Path, name: str, size: int, repeats: int) -> tuple[float, list[Run]]:
    """The log's megabytes, and the runs of reading, diagnosing and awk. All have to get their answer right."""
    with measure.scratch() as folder:
        log = folder / "train.log"
        steps = log_makers.write(log, log_makers.MAKERS[name], size)
        commands: list[measure.Command] = [
            [lagline, "sql", STEPS, log, "--format", "json"],
            [lagline, "diagnose", log, "--format", "json"],
            ["awk", AWK[name], log],
        ]
        reading, diagnosis, awk = runs = measure.in_turns(commands, repeats)
        megabytes = log.stat().st_size / 1e6
    if (counts := (reading.json()[0]["steps"], int(awk.output))) != (steps, steps):
        sys.exit(f"the `{name}` log has {steps} steps, but lagline and awk count {counts}")
    found = [(it["cause"], it["first_step"]) for it in diagnosis.json()["findings"]]
    if [(cause, abs(step - steps // 2) <= ONSET_STEPS) for cause, step in found] != [("slowdown", True)]:
        sys.exit(f"the `{name}` log slows down after step {steps // 2}, but lagline finds {found}")
    return megabytes, runs


def main() -> None:
    options = measure.options(__doc__, list(AWK), needs_tools=False)
    measure.print_header("log", "size", "steps", "read", "memory", "diagnosed", "memory", "awk", "reading against awk")
    for name in options.case or AWK:
        for share in (SMALLER, 1):
            megabytes, runs = compare(options.lagline, name, int(1e9 * options.size * share), options.repeats)
            speeds = [f"{megabytes / run.seconds:,.0f} MB/s" for run in runs]
            reading, diagnosis, awk = runs
            measure.print_row(
                *(f"`{name}`", f"{megabytes:,.0f} MB", f"{int(awk.output):,}"),
                *(speeds[0], f"{reading.megabytes:,.0f} MB", speeds[1], f"{diagnosis.megabytes:,.0f} MB"),
                *(speeds[2], f"{awk.seconds / reading.seconds:.2f}×"),
            )


if __name__ == "__main__":
    main()
