"""Times `lagline diagnose` on training logs of 1 GB, beside awk, which only picks out and counts the step lines."""

import sys
from pathlib import Path

import log_makers
import measure
from measure import Run

MEGATRON = r"match($0, /per iteration \(ms\): [0-9.]+/) { n++; sum += substr($0, RSTART + 20) } END { print n }"
#: Each step's bar is drawn twice, and the line with its dict has one of the two.
HUGGING_FACE = r"/loss/ && match($0, /[0-9.]+s\/it/) { n++; sum += substr($0, RSTART) } END { print n }"
AWK = {"megatron": MEGATRON, "hugging-face": HUGGING_FACE, "nccl": MEGATRON}
#: Memory is also measured on a log of this share of the size.
SMALLER = 0.25


def compare(lagline: Path, name: str, size: int, repeats: int) -> tuple[float, list[Run]]:
    """The log's megabytes, and both programs' runs. awk has to count all steps, and lagline to find the slowdown."""
    with measure.scratch() as folder:
        log = folder / "train.log"
        steps = log_makers.write(log, log_makers.MAKERS[name], size)
        commands: list[measure.Command] = [[lagline, "diagnose", log, "--format", "json"], ["awk", AWK[name], log]]
        ours, theirs = runs = measure.in_turns(commands, repeats)
        megabytes = log.stat().st_size / 1e6
    found = [(it["cause"], it["first_step"]) for it in ours.json()["findings"]]
    if [(cause, abs(step - steps // 2) <= 100) for cause, step in found] != [("slowdown", True)]:
        sys.exit(f"the `{name}` log slows down after step {steps // 2}, but lagline finds {found}")
    if int(theirs.output) != steps:
        sys.exit(f"the `{name}` log has {steps} steps, but awk counts {theirs.output}")
    return megabytes, runs


def main() -> None:
    options = measure.options(__doc__, list(AWK), needs_tools=False)
    measure.print_header("log", "size", "steps", "time", "speed", "memory", "awk's speed", "lagline against awk")
    for name in options.case or AWK:
        for share in (SMALLER, 1):
            megabytes, (ours, theirs) = compare(options.lagline, name, int(1e9 * options.size * share), options.repeats)
            measure.print_row(
                *(f"`{name}`", f"{megabytes:,.0f} MB", f"{int(theirs.output):,}", f"{ours.seconds:.2f} s"),
                *(f"{megabytes / ours.seconds:,.0f} MB/s", f"{ours.megabytes:,.0f} MB"),
                *(f"{megabytes / theirs.seconds:,.0f} MB/s", f"{theirs.seconds / ours.seconds:.2f}×"),
            )


if __name__ == "__main__":
    main()
