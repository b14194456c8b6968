"""Makes or reads a job, and has each tool judge it."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import accuracy_rules
from accuracy_score import Claim, Duty, Fault, culprits, duty_of

LAGLINE = "lagline"
RULES = "plain rules"


@dataclass(frozen=True)
class Setup:
    lagline: Path
    simulator: Path
    folder: Path
    keeps_jobs: bool
    runs_rules: bool


@dataclass
class Job:
    name: str
    description: str
    faults: list[Fault]
    findings: dict[str, list[Claim]] = field(default_factory=dict)
    verdict: str = ""
    error: str = ""


def run(*command: object) -> str:
    """On one thread: jobs run side by side."""
    words = [str(word) for word in (*command, "--threads", 1)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def run_seed(setup: Setup, seed: int) -> Job:
    events, answer = setup.folder / f"{seed}.parquet", setup.folder / f"{seed}.json"
    if not events.exists():
        run(setup.simulator, "simulate", "--random", "--seed", seed, "--output", events, "--truth", answer)
    truth = json.loads(answer.read_text())
    faults = [simulated_fault(fault, truth["job"]["depth"]) for fault in truth["faults"]]
    job = Job(f"seed {seed}", describe(truth["job"]), faults)
    diagnose(setup, job, [events], truth["world_size"])
    if setup.runs_rules:
        job.findings[RULES] = accuracy_rules.findings(events)
    if not setup.keeps_jobs:
        events.unlink()
    return job


def run_recording(setup: Setup, folder: Path) -> Job:
    traces = sorted(path for path in folder.iterdir() if path.name != "truth.json")
    size_query = "SELECT coalesce(max(world_size), count(DISTINCT rank)) AS size FROM events"
    world_size = json.loads(run(setup.lagline, "sql", size_query, *traces, "--format", "json"))[0]["size"]
    truth = json.loads((folder / "truth.json").read_text())
    job = Job(folder.name, "recorded", [Fault(claim(fault, world_size), Duty.MUST) for fault in truth["faults"]])
    diagnose(setup, job, traces, world_size)
    if setup.runs_rules:
        events, query = setup.folder / f"{folder.name}.csv", f"SELECT {accuracy_rules.COLUMNS} FROM events"
        events.write_text(run(setup.lagline, "sql", query, *traces, "--format", "csv"))
        job.findings[RULES] = accuracy_rules.findings(events)
    return job


def diagnose(setup: Setup, job: Job, paths: list[Path], world_size: int) -> None:
    """A run that fails has found nothing, and is reported."""
    try:
        report = json.loads(run(setup.lagline, "diagnose", *paths, "--format", "json"))
    except subprocess.CalledProcessError as failure:
        job.error = failure.stderr.strip() or f"exit status {failure.returncode}"
        report = {"verdict": "error", "findings": []}
    job.verdict = report["verdict"]
    for finding in report["findings"]:
        if finding["first_step"] is None:
            finding["first_step"] = report["jobs"][0]["first_step"]
    job.findings[LAGLINE] = [claim(finding, world_size) for finding in report["findings"]]


def claim(fields: dict[str, Any], world_size: int | None) -> Claim:
    steps = tuple(fields.get("steps") or ())
    return Claim(
        cause=fields["cause"],
        ranks=culprits(fields["ranks"], world_size),
        first_step=min(steps) if steps else fields.get("first_step"),
        steps=steps,
        cost=fields.get("cost"),
        text=fields.get("fault") or fields.get("summary") or "",
    )


def simulated_fault(fault: dict[str, Any], depth: str) -> Fault:
    duty = duty_of(fault["cost"], fault["cost_alone"], fault["step_ratio"], bool(fault["steps"]), depth == "steps")
    return Fault(claim(fault, world_size=None), duty)


def describe(job: dict[str, Any]) -> str:
    words = [job["depth"], job["backend"], job["sharding"], "overlap" if job["overlap"] else "no-overlap"]
    words += [job["schedule"]] * (job["pipeline"] > 1)
    words += [f"{key}={job[key]}" for key in ("tensor", "data", "pipeline", "expert", "microbatches") if job[key] > 1]
    others = ("steps", "ranks_per_host", "noise", "warmup", "eval_every", "checkpoint_every", "skew_ms")
    words += [f"{key}={job[key]}" for key in others if job[key]]
    words += [f"{key}={','.join(map(str, job[key]))}" for key in ("omit", "missing") if job[key]]
    return " ".join(words)
