"""What the jobs of gpu.py share: commands with a log and a deadline, and the ways in which a job can end."""

import argparse
import json
import math
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contenders import BenchError

ROOT = Path(__file__).resolve().parent.parent
WINDLASS = str(ROOT / "build/bin/windlass")
CPU = ["--device", "cpu"]

Launcher = Callable[[list[str]], list[str]]


class SkipError(Exception):
    pass


class MissError(Exception):
    """A figure was measured, and falls short of its target."""


@dataclass(frozen=True)
class Session:
    """One job's commands. They share its log, its scratch folder and its deadline."""

    args: argparse.Namespace
    deadline: float
    log: Path
    scratch: Path

    @contextmanager
    def started(self, argv: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        """The command does not outlive the block."""
        if time.monotonic() >= self.deadline:
            raise SkipError("no time was left")
        with self.log.open("a") as log:
            print("$", shlex.join(argv), file=log, flush=True)
            process = subprocess.Popen(
                argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield process
        finally:
            for ending in (signal.SIGTERM, signal.SIGKILL):  # mpirun passes the first on to its ranks
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(3)

    def status_of(
        self, process: subprocess.Popen[bytes], limit: float = math.inf, meanwhile: Callable[[], object] = tuple
    ) -> int:
        stop = min(self.deadline, time.monotonic() + limit)
        while time.monotonic() < stop:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
            meanwhile()
        raise BenchError("it ran out of time")

    def run(self, *argv: str, meanwhile: Callable[[], object] = tuple) -> str:
        before = self.log.stat().st_size
        with self.started(list(argv)) as process:
            status = self.status_of(process, meanwhile=meanwhile)
        output = self.log.read_bytes()[before:].decode(errors="replace")
        if status != 0:
            raise BenchError(f"status {status}: {' | '.join(output.strip().splitlines()[-4:])[-600:]}")
        return output

    def on_gpu(self, precision: str, *, heavy: bool = False) -> list[str]:
        """A rehearsal takes the simulated GPU, or the CPU for work that is too heavy for that."""
        return CPU if heavy and self.args.rehearse else ["--device", "cuda", "--precision", precision]

    def train(
        self, *options: str, launcher: Launcher = list, out: Path | None = None, meanwhile: Callable[[], object] = tuple
    ) -> "Run":
        out = out or Path(tempfile.mkdtemp(dir=self.scratch))
        command = launcher([WINDLASS, "train", *options, "--out", str(out), "--timeout", "120"])
        output = self.run(*command, meanwhile=meanwhile)
        return Run(out, output, json.loads((out / "summary.json").read_text()))


@dataclass(frozen=True)
class Run:
    folder: Path
    output: str
    summary: dict[str, Any]

    @property
    def model(self) -> Path:
        return self.folder / "model.caffemodel"

    @property
    def held_out_loss(self) -> float:
        return float(self.summary["validation"]["loss"])

    def require_saying(self, *phrases: str) -> "Run":
        for phrase in phrases:
            if phrase not in self.output:
                raise BenchError(f"the run did not say '{phrase}'")
        return self


Job = Callable[[Session], str]  # returns its finding
