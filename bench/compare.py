"""Times `windlass train`, input included, beside PyTorch on the same cores, in alternating runs.

Each core takes the workload's batch, so two cores take twice as many samples a step. Figures are medians over the
rounds, and a run counts only if its loss is finite and falls.
"""

import argparse
import json
import os
import platform
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import workloads
from contenders import BenchError, PyTorch, Result, Setup, Windlass, output_of

ROOT = Path(__file__).resolve().parent.parent
SETUPS = ["1-core", "2-threads", "2-ranks"]
TWO_HOSTS = "2-hosts"  # needs root, so it runs only when asked for


@dataclass
class Comparison:
    workload: str
    setup: str
    global_batch: int
    windlass: list[Result] = field(default_factory=list)
    pytorch: list[Result] = field(default_factory=list)

    def medians(self, figure: str = "steady_samples_per_second") -> tuple[float, float]:
        ours, theirs = (
            statistics.median(getattr(run, figure) for run in runs) for runs in (self.windlass, self.pytorch)
        )
        return ours, theirs

    def ratio(self) -> float:
        ours, theirs = self.medians()
        return ours / theirs

    def cells(self) -> list[str]:
        pairs = zip(self.windlass, self.pytorch, strict=True)
        ratios = [ours.steady_samples_per_second / theirs.steady_samples_per_second for ours, theirs in pairs]
        memory = " / ".join(f"{size:.0f}" for size in self.medians("peak_megabytes"))
        first_step = " / ".join(f"{seconds:.2f}" for seconds in self.medians("first_step_seconds"))
        return [
            self.workload,
            self.setup,
            str(self.global_batch),
            *(f"{rate:,.1f}" for rate in self.medians()),
            f"{self.ratio():.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            *(["-", "-"] if self.setup == TWO_HOSTS else [memory, first_step]),
        ]


def best_on_two_cores(comparisons: list[Comparison]) -> dict[str, float]:
    """Each side's faster way of using two cores, against the other's."""
    rates: dict[str, list[tuple[float, float]]] = {}
    for comparison in comparisons:
        if comparison.setup in SETUPS[1:]:
            rates.setdefault(comparison.workload, []).append(comparison.medians())
    return {
        name: max(ours for ours, _ in pairs) / max(theirs for _, theirs in pairs)
        for name, pairs in rates.items()
        if len(pairs) > 1
    }


def table(comparisons: list[Comparison]) -> str:
    header = ["Workload", "Setup", "Batch", "Windlass", "PyTorch", "Ratio (range)", "Peak MiB", "First step, s"]
    rows = [header, *(comparison.cells() for comparison in comparisons)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    lines.append("\nRates are steady samples a second. Pairs are Windlass / PyTorch; memory is the largest process's.")
    for setup in SETUPS:
        if len(ratios := [comparison.ratio() for comparison in comparisons if comparison.setup == setup]) > 1:
            lines.append(f"Geometric mean of the ratios, {setup}: {statistics.geometric_mean(ratios):.2f}")
    if best := best_on_two_cores(comparisons):
        lines.append(f"Two cores, best against best: {', '.join(f'{name} {best[name]:.2f}' for name in best)}")
    return "\n".join(lines)


def setups_here() -> dict[str, Setup]:
    """Uses one hardware thread of each of the first two cores that this process may run on."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu)
    first, *others = cores.values()
    layouts = [((first,),), ((first, others[0]),), ((first,), (others[0],))] if others else [((first,),)]
    setups = {name: Setup(name, cpus) for name, cpus in zip(SETUPS, layouts, strict=False)}
    return setups | ({TWO_HOSTS: Setup(TWO_HOSTS, layouts[-1], link="1gbit")} if others else {})


def describe_machine(python: Path) -> dict[str, str]:
    cpu = re.search(r"Model name: *(.*)", output_of("env", "LC_ALL=C", "lscpu"))
    commit = subprocess.getstatusoutput(shlex.join(["git", "-C", str(ROOT), "describe", "--always", "--dirty"]))
    libraries = Path(os.environ["CONDA_PREFIX"]).glob("conda-meta/*.json")
    versions = dict(path.stem.rsplit("-", 2)[:2] for path in libraries)
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": str(len(os.sched_getaffinity(0))),
        "load": f"{os.getloadavg()[0]:.2f}",
        "system": platform.platform(),
        "windlass": output_of("windlass", "--version"),
        "commit": commit[1] if commit[0] == 0 else "unknown",
        "pytorch": output_of(python, "-c", "import torch; print(torch.__version__)"),
        **{name: versions[name] for name in ("gxx", "onednn", "openmpi")},
    }


def compare(
    workload: workloads.Workload, setups: list[Setup], python: Path, args: argparse.Namespace
) -> list[Comparison]:
    comparisons = [
        Comparison(workload.name, setup.name, workload.batch * setup.ranks * setup.threads) for setup in setups
    ]
    with tempfile.TemporaryDirectory(prefix="windlass-bench-") as scratch:
        windlass = Windlass(workload, Path(scratch), args.seconds)
        pytorch = PyTorch(workload, Path(scratch), args.seconds, python)
        for round_number in range(1, args.rounds + 1):
            for setup, comparison in zip(setups, comparisons, strict=True):
                turns = [
                    ("Windlass", windlass.measure, comparison.windlass),
                    ("PyTorch", pytorch.measure, comparison.pytorch),
                ]
                for name, measure, results in turns if round_number % 2 else reversed(turns):
                    print(f"{workload.name}, round {round_number}, {setup.name}, {name}", file=sys.stderr)
                    results.append(measure(setup))
    return comparisons


def main() -> None:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    workloads.add_options(parser)
    here = setups_here()
    parser.add_argument("--setup", action="append", choices=here, help="may be repeated; default: all on one host")
    parser.add_argument("--rounds", type=workloads.positive, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=4, help="the timed part of one run; default: %(default)s")
    parser.add_argument("--json", type=Path, help="for every run's figures; default: a new file under runs/")
    args = parser.parse_args()
    chosen = workloads.chosen(parser, args)
    setups = [setup for name, setup in here.items() if name in (args.setup or SETUPS)]
    if any(setup.link for setup in setups):
        output_of(ROOT / "run", "build", "bench_on_hosts")
    path = args.json or ROOT / "runs" / f"bench-{datetime.now():%Y%m%d-%H%M%S}.json"
    path.parent.mkdir(parents=True, exist_ok=True)

    python = Path(output_of(ROOT / "bench" / "install", "torch")) / "bin" / "python"
    machine = describe_machine(python)
    comparisons: list[Comparison] = []
    failures: dict[str, str] = {}
    for workload in chosen:
        try:
            comparisons += compare(workload, setups, python, args)
        except BenchError as error:
            failures[workload.name] = str(error)
            print(f"{workload.name} failed: {error}", file=sys.stderr)
        report = {
            "machine": machine,
            "comparisons": [asdict(comparison) | {"ratio": comparison.ratio()} for comparison in comparisons],
            "best_ratio_on_two_cores": best_on_two_cores(comparisons),
            "failures": failures,
        }
        path.write_text(json.dumps(report, indent=2) + "\n")

    if comparisons:
        print(", ".join(f"{name}: {value}" for name, value in machine.items()), table(comparisons), sep="\n\n")
        print(f"Every run's figures are in {path}")
    if failures:
        sys.exit(f"No figures for {', '.join(failures)}: see above")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
