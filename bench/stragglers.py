"""Times the sync modes on two cores: with an idle server, and with one of two workers slowed three times.

    ./run python bench/stragglers.py [ROUNDS]

Rates count applied samples only, and are medians over the rounds.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from compare import setups_here
from contenders import Setup, launch, output_of
from workloads import NETS, SHAPES, SOLVER, Workload

WORKLOAD = Workload(NETS / "lenet.prototxt", SHAPES["lenet"], batch=64, classes=10)
STEPS = 400
SLOW = "--slow-worker 1:3"
CASES = {
    "allreduce": "",
    "bsp": "--servers 1",
    "asp": "--servers 1 --sync asp",
    "allreduce, straggler": SLOW,
    "ssp, straggler": f"--servers 1 --sync ssp {SLOW}",
    "asp, straggler": f"--servers 1 --sync asp {SLOW}",
    "backup worker, straggler": f"--servers 1 --backup-workers 1 {SLOW}",
}


def train(data: Path, cpus: tuple[tuple[int, ...], ...], options: str) -> dict[str, Any]:
    """Each worker has a core, and a server may use either."""
    setup = Setup("", ((cpus[0] + cpus[1],) if "--servers" in options else ()) + cpus)
    with tempfile.TemporaryDirectory() as out:
        command = ["windlass", "train", f"--solver={SOLVER}", f"--net={WORKLOAD.net}", f"--data={data}"]
        command += [f"--iters={STEPS}", f"--out={out}", "--threads=1", "--device=cpu", *options.split()]
        launch(setup, [command] * setup.ranks)
        summary: dict[str, Any] = json.loads(Path(out, "summary.json").read_text())
    if not summary["training_loss"] < 1:
        sys.exit(f"with '{options}', the loss ended at {summary['training_loss']}")
    return summary


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    cpus = setups_here()["2-ranks"].cpus
    with tempfile.TemporaryDirectory() as scratch:
        images, labels, data = (Path(scratch, name) for name in ("images", "labels", "lmdb"))
        WORKLOAD.write_idx(images, labels)
        output_of("windlass", "convert", images, "--labels", labels, "--out", data)
        runs = [{name: train(data, cpus, options) for name, options in CASES.items()} for _ in range(rounds)]

    rates = {name: statistics.median(run[name]["steady_samples_per_second"] for run in runs) for name in CASES}
    print("Mode                       samples/s  in undisturbed workers  pushes discarded")
    for name, rate in rates.items():
        discarded = runs[-1][name]["pushes_discarded"]
        print(f"{name:<26} {rate:>9,.0f} {2 * rate / rates['allreduce']:>23.2f} {discarded:>17}")


if __name__ == "__main__":
    main()
