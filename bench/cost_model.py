"""Holds `windlass estimate` against runs on rate-limited hosts that it was not calibrated on. Needs root.

Each net is calibrated by the median of three runs of two workers on two hosts at 1 Gbit/s. The cases differ from it
in the link, the number of hosts or the mode, and the model is told only the link's payload rate and the layout.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import workloads
from compare import training
from contenders import ROOT, output_of

TOLERANCE = 0.2
TCP_PAYLOAD = 1448 / 1514  # of a frame, whose headers count towards the link's rate


@dataclass(frozen=True)
class Case:
    megabits: int
    workers: int
    servers: int = 0
    sync: str = "allreduce"

    def layout(self) -> list[str]:
        return [f"--workers={self.workers}", f"--servers={self.servers}", f"--sync={self.sync}"]


CALIBRATION = Case(1000, 2)
# More than two hosts share this machine's cores, so those cases have links that leave the cores mostly idle.
CASES = {
    "mlp": [Case(250, 2), Case(200, 3), Case(1500, 1, 1, "bsp"), Case(3000, 1, 1, "asp"), Case(2000, 2, 1, "asp")],
    "lenet": [Case(150, 2), Case(600, 2), Case(150, 3), Case(250, 2, 1, "bsp"), Case(500, 2, 1, "ssp")],
    "cifar10_quick": [
        Case(80, 2),
        Case(2000, 2),
        Case(40, 4),
        Case(60, 1, 1, "bsp"),
        Case(200, 1, 1, "asp"),
        Case(150, 4, 1, "ssp"),
    ],
    "resnet20": [Case(40, 2), Case(60, 1, 1, "bsp")],
}


def measure(case: Case, command: list[str], out: Path, args: argparse.Namespace) -> tuple[float, Path]:
    """The seconds of a step in the median round, and that round's run."""
    options = [f"--launch-by=bench_on_hosts {case.megabits}mbit", f"--seconds={args.seconds}", f"--out={out}"]
    options.append(f"--rounds={3 if case == CALIBRATION else args.rounds}")
    output_of("windlass", "sweep", *options, *case.layout(), *command)
    summaries = {path.parent: json.loads(path.read_text()) for path in out.glob("*/*/Windlass-*/summary.json")}
    return statistics.median_low(
        (run["global_batch"] / run["steady_samples_per_second"], folder) for folder, run in summaries.items()
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads.add_options(parser)
    parser.add_argument("--seconds", type=float, default=2, help="of each run; default: %(default)s")
    parser.add_argument("--rounds", type=workloads.positive, default=1, help="of each case; default: %(default)s")
    parser.add_argument("--out", type=Path, help="keeps the runs, and the same command continues there")
    args = parser.parse_args()
    output_of(ROOT / "run", "build", "bench_on_hosts")
    print(
        "| Net | Link, Mbit/s | Workers | Servers | Mode | Measured, ms | Predicted, ms | Error |\n" + "|---" * 8 + "|"
    )
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        for workload in workloads.chosen(parser, args):
            folder = (args.out or Path(scratch)).resolve() / workload.name
            folder.mkdir(parents=True, exist_ok=True)
            command = training(workload, folder)
            _, run = measure(CALIBRATION, command, folder / "calibration", args)
            for case in CASES.get(workload.name, CASES["cifar10_quick"]):
                cells = [str(value) for value in (case.megabits, case.workers, case.servers, case.sync)]
                link = f"--link={case.megabits * TCP_PAYLOAD / 1000}"
                estimate = json.loads(output_of("windlass", "estimate", run, "--json", link, *case.layout()))
                predicted = estimate["predictions"][0]["step_seconds"]
                measured, _ = measure(case, command, folder / "-".join(cells), args)
                errors.append(predicted / measured - 1)
                cells += [f"{1e3 * measured:.1f}", f"{1e3 * predicted:.1f}", f"{errors[-1]:+.0%}"]
                print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
    return int(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
