"""Launches Windlass and PyTorch alike, and checks what they report."""

import json
import math
import os
import shlex
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from workloads import FEWEST_STEPS, SOLVER, Workload

LIMIT_SECONDS = 3600  # for one launch


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Setup:
    name: str
    cpus: tuple[tuple[int, ...], ...]  # for each rank, one CPU for each of its threads
    link: str = ""  # as in "1gbit": the two ranks are on hosts of their own, joined at this rate

    @property
    def ranks(self) -> int:
        return len(self.cpus)

    @property
    def threads(self) -> int:
        return len(self.cpus[0])


@dataclass(frozen=True)
class Launch:
    lines: list[str]
    first_step_seconds: float
    peak_megabytes: float  # resident, of the largest process


@dataclass(frozen=True)
class Result:
    steady_samples_per_second: float
    samples_per_second: float | None  # with warm-up; only Windlass reports it
    steps: int
    early_loss: float
    late_loss: float
    first_step_seconds: float
    peak_megabytes: float


def launcher(setup: Setup, commands: list[list[str]]) -> list[str]:
    """Starts one command for each rank, pinned to the rank's CPUs."""
    pinned = [
        ["taskset", "-c", ",".join(map(str, cpus)), *command]
        for cpus, command in zip(setup.cpus, commands, strict=True)
    ]
    if setup.link:
        first, second = map(shlex.join, pinned)
        by_rank = f'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then exec {first}; else exec {second}; fi'
        return ["bench_on_hosts", setup.link, "sh", "-c", by_rank]
    if setup.ranks == 1:
        return pinned[0]
    return ["mpirun", "--bind-to", "none", *[word for command in pinned for word in (":", "-n", "1", *command)][1:]]


def launch(setup: Setup, commands: list[list[str]]) -> Launch:
    argv = launcher(setup, commands)
    lines, first_step, start = [], math.inf, time.perf_counter()
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        watchdog = threading.Timer(LIMIT_SECONDS, os.kill, (process.pid, signal.SIGTERM))
        watchdog.daemon = True
        watchdog.start()
        for line in process.stdout or ():
            lines.append(line)
            if line.startswith("step "):
                first_step = min(first_step, time.perf_counter() - start)
        watchdog.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 or math.isinf(first_step):
        raise BenchError(f"{shlex.join(argv)}\nended with status {process.returncode}:\n{''.join(lines[-20:])}")
    return Launch(lines, first_step, usage.ru_maxrss / 1024)


def require(name: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchError(f"expected {name} {expected}, but the run reports {found}")


def checked(run: Launch, losses: list[float], steady_rate: float, rate: float | None = None) -> Result:
    if not all(map(math.isfinite, losses)):
        raise BenchError("the loss is not finite")
    early, late = statistics.mean(losses[:3]), statistics.mean(losses[-len(losses) // 4 :])
    if not late < early:
        raise BenchError(f"the loss did not fall: it went from {early:.4g} to {late:.4g} in {len(losses)} steps")
    if not 0 < steady_rate < math.inf:
        raise BenchError(f"the rate is {steady_rate}")
    return Result(steady_rate, rate, len(losses), early, late, run.first_step_seconds, run.peak_megabytes)


class Windlass:
    def __init__(self, workload: Workload, scratch: Path, seconds: float) -> None:
        self.workload, self.scratch, self.seconds = workload, scratch, seconds
        self.steps: dict[Setup, int] = {}
        self.solver, self.data = scratch / "solver.prototxt", scratch / "lmdb"
        self.solver.write_text(f"{SOLVER.read_text()}\ndisplay: 1\n")  # records every step's loss
        images, labels = scratch / "images-idx4-ubyte", scratch / "labels-idx1-ubyte"
        workload.write_idx(images, labels)
        output_of("windlass", "convert", images, "--labels", labels, "--out", self.data)

    def train(self, setup: Setup, steps: int) -> Result:
        batch = self.workload.batch * setup.threads
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            out = Path(folder) / "run"
            options: dict[str, object] = {
                "solver": self.solver,
                "net": self.workload.net,
                "data": self.data,
                "out": out,
            }
            options |= {"iters": steps, "batch": batch, "threads": setup.threads, "device": "cpu"}
            command = ["windlass", "train", *(f"--{name}={value}" for name, value in options.items())]
            run = launch(setup, [command] * setup.ranks)
            summary = json.loads((out / "summary.json").read_text())
            records = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
            losses = [record["loss"] for record in records if "loss" in record]
        require("workers and threads", (summary["workers"], summary["threads"]), (setup.ranks, setup.threads))
        require("samples", summary["samples"], steps * batch * setup.ranks)
        require("recorded steps", len(losses), steps)
        return checked(run, losses, summary["steady_samples_per_second"], summary["samples_per_second"])

    def measure(self, setup: Setup) -> Result:
        if setup not in self.steps:
            samples = self.seconds * self.train(setup, FEWEST_STEPS).steady_samples_per_second
            self.steps[setup] = max(FEWEST_STEPS, round(samples / (self.workload.batch * setup.threads * setup.ranks)))
        return self.train(setup, self.steps[setup])


@dataclass(frozen=True)
class PyTorch:
    workload: Workload
    scratch: Path
    seconds: float
    python: Path

    def measure(self, setup: Setup) -> Result:
        batch = self.workload.batch * setup.threads
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            options: dict[str, object] = {
                "net": self.workload.net,
                "shape": "x".join(map(str, self.workload.shape)),
                "batch": batch,
            }
            options |= {"threads": setup.threads, "seconds": self.seconds, "rendezvous": f"file://{folder}/ranks"}
            command = [str(self.python), str(Path(__file__).with_name("torch_baseline.py"))]
            command += [f"--{name}={value}" for name, value in options.items()]
            ddp = ["env", f"GLOO_SOCKET_IFNAME={'eth0' if setup.link else 'lo'}", f"WORLD_SIZE={setup.ranks}"]
            ranks = [[*ddp, f"RANK={rank}", *command] for rank in range(setup.ranks)]
            run = launch(setup, ranks if setup.ranks > 1 else [command])
        report = json.loads(next(line for line in run.lines if line.startswith("{")))
        layout = report["workers"], report["threads"], report["batch"]
        require("workers, threads and batch", layout, (setup.ranks, setup.threads, batch))
        return checked(run, report["losses"], report["samples_per_second"])


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise BenchError(f"{shlex.join(map(str, command))} ended with status {done.returncode}")
    return done.stdout.strip()
