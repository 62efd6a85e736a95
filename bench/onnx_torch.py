"""PyTorch's side of onnx_models.py: exports a model with its data, or prints how many samples a second it trains."""

import argparse
import importlib
import json
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from torch_baseline import keep_freed_memory

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "apps"), str(ROOT / "tests" / "onnx")]
families = importlib.import_module("families")

BATCHES = 8  # in the data


@dataclass
class Workload:
    model: Any
    batch: int
    sample: tuple[int, ...]
    target: tuple[int, ...] = ()
    classes: int = 1000  # 0 for regression
    adamw: bool = True

    def samples(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, targets = (count, *self.sample), (count, *self.target)
        return (
            torch.randint(1000, inputs) if len(self.sample) == 1 else torch.randn(inputs),
            torch.randint(self.classes, targets) if self.classes else torch.rand(targets),
        )


def workload(name: str) -> Workload:
    torch.manual_seed(1)
    if name == "resnet18":
        return Workload(families.resnet(1000), 16, (3, 224, 224), adamw=False)
    if name == "mobilenet":
        return Workload(families.mobilenet(1000, 0.2), 32, (3, 224, 224), adamw=False)
    if name == "unet":
        return Workload(families.UNet(3, 4, 32), 8, (3, 128, 128), (128, 128), 4)
    if name == "volume":
        return Workload(families.volume_net(4, 32, 32, 0.5), 16, (4, 32, 32, 32), (4,), 0)
    return Workload(families.Encoder(1000, 128, 256, 4, 10, 0.1), 16, (128,), classes=10)


def export(work: Workload, stem: str) -> None:
    import h5py

    data, label = work.samples(BATCHES * work.batch)
    importlib.import_module("windlass_torch").export(work.model, data[:2], f"{stem}.onnx")
    with h5py.File(f"{stem}.h5", "w") as file:
        file["data"], file["label"] = data, label
    with h5py.File(f"{stem}.expected.h5", "w") as file:
        file["output"] = work.model.eval()(data[:2]).detach()
    torch.onnx.export(work.model, (data[: work.batch],), f"{stem}.plain.onnx", output_names=["output"], verbose=False)
    options = ["--loss", "cross-entropy" if work.classes else "mse", "--optimizer", "adamw" if work.adamw else "sgd"]
    facts = {"batch": work.batch, "samples": len(data), "options": [*options, "--lr", "0.001"]}
    Path(f"{stem}.json").write_text(json.dumps(facts))


def train(work: Workload, steps: int, channels_last: bool) -> float:
    """With a fused optimizer and the batch ready in memory. The first step is not counted."""
    keep_freed_memory()
    data, label = work.samples(work.batch)
    if channels_last and data.dim() >= 4:
        layout = torch.channels_last if data.dim() == 4 else torch.channels_last_3d
        work.model.to(memory_format=layout)
        data = data.contiguous(memory_format=layout)
    if work.adamw:
        optimizer = torch.optim.AdamW(work.model.parameters(), lr=0.001, fused=True)
    else:
        optimizer = torch.optim.SGD(work.model.parameters(), lr=0.001, momentum=0.9, fused=True)
    loss = functional.cross_entropy if work.classes else functional.mse_loss
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(work.model(data), label).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return work.batch / statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("export", "train"))
    parser.add_argument("name")
    parser.add_argument("stem", help="of the files' paths")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--channels-first", action="store_true", help="which is slower on the machines tried")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if args.action == "export":
        export(workload(args.name), args.stem)
    else:
        print(train(workload(args.name), args.steps, not args.channels_first))


if __name__ == "__main__":
    main()
