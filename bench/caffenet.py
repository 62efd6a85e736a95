"""Times CaffeNet on two cores, from an LMDB of JPEGs, beside PyTorch with its DataLoader: training, then prediction.

Training counts only if both losses fall, and prediction only if PyTorch gets our scores from our weights. Rates leave
out each side's start and warm-up, except that `windlass predict` is timed whole, from launch to exit.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import workloads
from contenders import ROOT, BenchError, first_cores, launcher, output_of

NET = workloads.NETS / "caffenet.prototxt"
PHOTOS = 1024
TORCH_PREDICTIONS = 300  # its rate leaves its start out, so it needs fewer
MOST_DIFFERENCE = 1e-4


class Session:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.data = args, folder, folder / "lmdb"
        self.python = Path(output_of(ROOT / "bench" / "install", "export")) / "bin" / "python"
        self.weights = folder / "model.caffemodel"
        self.version = ""
        if not self.data.exists():
            output_of(self.python, ROOT / "bench" / "photos.py", folder / "photos", str(PHOTOS))
            encoding = ["--resize", "256x256", "--encode", "jpeg"]
            output_of("windlass", "convert", folder / "photos", *encoding, "--shuffle", "--out", self.data)

    def pinned(self, *command: object, **options: object) -> str:
        options = {"data": self.data, "threads": 2} | options
        words = [*map(str, command), *(f"--{name}={value}" for name, value in options.items())]
        return output_of(*launcher([first_cores(2)], [words]))

    def pytorch(self, task: str, **options: object) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(
            self.pinned(self.python, ROOT / "bench" / "torch_images.py", task, **options)
        )
        self.version = report["version"]
        return report

    def train(self, scratch: Path) -> tuple[float, float]:
        batch, steps, out = self.args.batch, self.args.steps, scratch / "run"
        solver = scratch / "solver.prototxt"
        solver.write_text(f"{workloads.SOLVER.read_text()}\ndisplay: 1\n")
        options = {"device": "cpu", "keep": 0}
        self.pinned("windlass", "train", solver=solver, net=NET, batch=batch, iters=steps, out=out, **options)
        (out / self.weights.name).replace(self.weights)
        records = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        theirs = self.pytorch("train", batch=batch, samples=steps * batch, workers=self.args.workers)
        for losses in ([record["loss"] for record in records if "loss" in record], theirs["losses"]):
            if not losses[-1] < losses[0]:
                raise BenchError(f"the loss did not fall: {losses}")
        return json.loads((out / "summary.json").read_text())["steady_samples_per_second"], theirs["rate"]

    def predict(self, scratch: Path) -> tuple[float, float]:
        if not self.weights.exists():
            self.train(scratch)
        out = scratch / "scores.h5"
        shared = {"weights": self.weights, "batch": self.args.predict_batch}
        start = time.perf_counter()
        self.pinned("windlass", "predict", net=NET, features="fc8", out=out, device="cpu", **shared)
        ours = PHOTOS / (time.perf_counter() - start)
        theirs = self.pytorch("predict", expected=out, samples=TORCH_PREDICTIONS, workers=self.args.workers, **shared)
        if not theirs["difference"] < MOST_DIFFERENCE:
            raise BenchError(f"PyTorch's scores differ from ours by {theirs['difference']:.2g} of their norm")
        return ours, theirs["rate"]

    def report(self, task: str) -> None:
        pairs = []
        for _ in range(self.args.rounds):
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                pairs.append(getattr(self, task)(Path(scratch)))
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios = [mine / other for mine, other in pairs]
        print(
            f"{task}: Windlass {ours:.1f} samples/s, PyTorch {self.version} {theirs:.1f}, "
            f"ratio {ours / theirs:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", choices=["train", "predict"], help="time just this")
    parser.add_argument("--batch", type=workloads.positive, default=128, help="in training")
    parser.add_argument("--steps", type=int, choices=range(3, 9), default=4, metavar="3..8", help="of training")
    parser.add_argument("--predict-batch", type=workloads.positive, default=50, help="in prediction")
    parser.add_argument("--workers", type=int, default=1, help="of the DataLoader")
    parser.add_argument("--rounds", type=workloads.positive, default=3, help="for the medians")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data and weights for the next call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="windlass-bench-") as scratch:
        session = Session(args, args.keep or Path(scratch))
        for task in [args.only] if args.only else ["train", "predict"]:
            session.report(task)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
