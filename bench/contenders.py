"""Starts the programs that the scripts here time, on the same cores."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIMIT_SECONDS = 3600  # for one launch

Cpus = Sequence[Sequence[int]]  # of each rank


class BenchError(Exception):
    pass


def first_cores(count: int) -> tuple[int, ...]:
    """One hardware thread of each of the first cores that this process may run on."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu)
    if len(cores) < count:
        raise BenchError(f"this needs {count} cores")
    return tuple(cores.values())[:count]


def launcher(cpus: Cpus, commands: list[list[str]]) -> list[str]:
    """Starts one command for each rank, pinned to the rank's CPUs."""
    pinned = [["taskset", "-c", ",".join(map(str, own)), *command] for own, command in zip(cpus, commands, strict=True)]
    if len(pinned) == 1:
        return pinned[0]
    return ["mpirun", "--bind-to", "none", *[word for command in pinned for word in (":", "-n", "1", *command)][1:]]


def launch(cpus: Cpus, commands: list[list[str]]) -> None:
    output_of("timeout", str(LIMIT_SECONDS), *launcher(cpus, commands))


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise BenchError(f"{shlex.join(map(str, command))} ended with status {done.returncode}")
    return done.stdout.strip()
