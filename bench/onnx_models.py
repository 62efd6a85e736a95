"""Times five families of PyTorch models: `train` beside PyTorch, and `predict` beside ONNX Runtime.

    ./run build && ./run python bench/onnx_models.py [NAME...]

Each model is exported once, into --folder. Before any timing, the outputs of `predict` and of ONNX Runtime are held to
PyTorch's. ONNX Runtime gets its best case: PyTorch's ordinary, optimised export for that one batch size. The contenders
then take turns on the same cores.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from contenders import BenchError, output_of

HERE = Path(__file__).resolve().parent
STEPS = {"resnet18": 5, "mobilenet": 24, "unet": 6, "volume": 12, "transformer": 10}  # a few seconds' worth
NAMES = tuple(STEPS)


def peer(name: str, *arguments: str | Path) -> str:
    script = "onnx_runtime.py" if name == "ort" else "onnx_torch.py"
    return output_of(f"{output_of(HERE / 'install', name)}/bin/python", "-B", "-W", "ignore", HERE / script, *arguments)


class Family:
    def __init__(self, name: str, folder: Path, threads: int, steps: int) -> None:
        self.name, self.stem, self.threads, self.steps = name, folder / name, str(threads), str(steps)
        facts = Path(f"{self.stem}.json")
        if not facts.exists():
            peer("export", "export", name, self.stem)
        self.facts = json.loads(facts.read_text())
        self.files = f"{self.stem}.onnx", f"{self.stem}.h5"
        self.plain = f"{self.stem}.plain.onnx", self.files[1], "--batch", str(self.facts["batch"])
        self.options = ["--net", self.files[0], "--data", self.files[1], "--batch", str(self.facts["batch"])]
        self.options += ["--threads", self.threads, "--device", "cpu"]

    def train(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder) / "run"
            output_of("windlass", "train", *self.options, *self.facts["options"], "--iters", self.steps, "--out", run)
            return float(json.loads((run / "summary.json").read_text())["steady_samples_per_second"])

    def train_in_pytorch(self) -> float:
        return float(peer("torch", "train", self.name, self.stem, "--threads", self.threads, "--steps", self.steps))

    def seconds_to_predict(self, passes: int, check: bool = False) -> float:
        with tempfile.TemporaryDirectory() as folder:
            out, start = Path(folder) / "out.h5", time.perf_counter()
            output_of("windlass", "predict", *self.options, *["--data", self.files[1]] * (passes - 1), "--out", out)
            seconds = time.perf_counter() - start
            if check:
                peer("ort", *self.files, "--expect", f"{self.stem}.expected.h5", "--expect", out, "--samples", "2")
                peer("ort", *self.plain, "--expect", out, "--samples", str(self.facts["batch"]))
        return seconds

    def predict(self) -> float:
        """With reading and writing. Start-up is left out, as the difference between one pass and three."""
        return 2 * float(self.facts["samples"]) / (self.seconds_to_predict(3) - self.seconds_to_predict(1))

    def predict_in_runtime(self) -> float:
        return float(peer("ort", *self.plain, "--threads", self.threads))


def in_turns(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> str:
    rates = [(ours(), theirs()) for _ in range(rounds)]
    mine, other = (statistics.median(column) for column in zip(*rates, strict=True))
    ratios = [a / b for a, b in rates]
    return f"{mine:.1f} / {other:.1f} = {mine / other:.2f} (rounds {min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--only", choices=("check", "train", "predict"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "onnx-models")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or NAMES:
        family = Family(name, args.folder, args.threads, args.steps or STEPS[name])
        if args.only in (None, "check"):
            family.seconds_to_predict(1, check=True)
            print(f"{name}: predict, ONNX Runtime and PyTorch agree", flush=True)
        if args.only in (None, "train"):
            print(f"{name}: train / PyTorch:", in_turns(family.train, family.train_in_pytorch, args.rounds), flush=True)
        if args.only in (None, "predict"):
            rates = in_turns(family.predict, family.predict_in_runtime, args.rounds)
            print(f"{name}: predict / ONNX Runtime: {rates}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
