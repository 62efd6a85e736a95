"""Times the sync modes on two cores: with an idle server, and with one of two workers slowed three times.

Rates count applied samples only. With --data and --val, times LeNet to an accuracy instead.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from contenders import ROOT, first_cores, launch, output_of
from workloads import NETS, SHAPES, SOLVER, Workload, positive

WORKLOAD = Workload(NETS / "lenet.prototxt", SHAPES["lenet"], batch=64, classes=10)
MODES = ["", "--servers 1", "--servers 1 --sync ssp", "--servers 1 --sync asp", "--servers 1 --backup-workers 1"]
STRAGGLER = "--slow-worker 1:3"


def train(mode: str, *options: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The summary and the records. Each worker has a core, and a server may use either."""
    cores = first_cores(2)
    cpus = [*([cores] if "--servers" in mode else []), *((core,) for core in cores)]
    with tempfile.TemporaryDirectory() as out:
        command = ["windlass", "train", *options, f"--out={out}", "--threads=1", "--device=cpu", *mode.split()]
        launch(cpus, [command] * len(cpus))
        records = list(map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines()))
        return json.loads(Path(out, "summary.json").read_text()), records


def compare_rates(rounds: int) -> None:
    cases = [f"{mode} {slowed}".strip() for slowed in ("", STRAGGLER) for mode in MODES]
    with tempfile.TemporaryDirectory() as scratch:
        images, labels, data = (Path(scratch, name) for name in ("images", "labels", "lmdb"))
        WORKLOAD.write_idx(images, labels)
        output_of("windlass", "convert", images, "--labels", labels, "--out", data)
        options = f"--solver={SOLVER}", f"--net={WORKLOAD.net}", f"--data={data}", "--iters=200"
        runs = [{case: train(case, *options)[0] for case in cases} for _ in range(rounds)]
    if not all(summary["training_loss"] < math.log(WORKLOAD.classes) / 2 for run in runs for summary in run.values()):
        sys.exit("a run did not learn")

    rates = {case: statistics.median(run[case]["steady_samples_per_second"] for run in runs) for case in cases}
    print(f"{'Options':<52} samples/s  in undisturbed workers  pushes discarded")
    for case, rate in rates.items():
        print(f"{case:<52} {rate:>9,.0f} {2 * rate / rates['']:>23.2f} {runs[-1][case]['pushes_discarded']:>17}")


def compare_times(args: argparse.Namespace) -> None:
    options = [f"--solver={ROOT / 'data' / 'lenet_solver.prototxt'}", f"--data={args.data}", f"--val={args.val}"]
    options += [f"--iters={args.iters}", "--val-every=100", "--batch=64"]

    def seconds(mode: str) -> float:
        records = train(mode, *options)[1]
        reached = (r["seconds"] for r in records if r.get("validation", {}).get("accuracy", 0) >= args.accuracy)
        return float(next(reached, math.inf))

    print(f"{'Seconds to an accuracy of ' + str(args.accuracy):<36} undisturbed  with a straggler")
    for mode in MODES:
        even, slowed = (
            statistics.median(seconds(f"{mode} {extra}") for _ in range(args.rounds)) for extra in ("", STRAGGLER)
        )
        print(f"{mode:<36} {even:>11.1f} {slowed:>17.1f}")


def main() -> None:
    parser = argparse.ArgumentParser("./run python bench/stragglers.py", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="to take medians of; default: %(default)s")
    parser.add_argument("--data", type=Path, help="28x28 images to train on")
    parser.add_argument("--val", type=Path, help="and to validate on")
    parser.add_argument("--accuracy", type=float, default=0.85, help="default: %(default)s")
    parser.add_argument("--iters", type=positive, default=800, help="the most steps; default: %(default)s")
    args = parser.parse_args()
    if bool(args.data) != bool(args.val):
        parser.error("--data and --val go together")
    if args.data:
        compare_times(args)
    else:
        compare_rates(args.rounds)


if __name__ == "__main__":
    main()
