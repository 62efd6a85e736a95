"""PyTorch's side of bench/caffenet.py: its usual image pipeline on an LMDB of JPEGs. Run it with the `export` peer.

The last line printed is JSON.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import lmdb
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_jpeg

import prototxt
import torch_baseline
import torch_net
import workloads

NET = workloads.NETS / "caffenet.prototxt"
SIDE = 256
TRANSFORM = prototxt.training_layers(NET)[0].child("transform_param")
CROP = int(TRANSFORM.get("crop_size"))
MEAN = torch.tensor([float(level) for level in TRANSFORM.all("mean_value")]).view(3, 1, 1)


def fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field of a protobuf message: its number, its value or length, and its bytes."""
    at = 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            byte, at = message[at], at + 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value

    while at < len(message):
        key, value = varint(), varint()
        length = value if key & 7 == 2 else 0
        at += length
        yield key >> 3, value, message[at - length : at]


class Records(Dataset):  # type: ignore[misc]
    def __init__(self, path: Path, training: bool) -> None:
        self.training = training
        self.records = lmdb.open(str(path), readonly=True, lock=False).begin(buffers=True)
        self.keys = [bytes(key) for key in self.records.cursor().iternext(values=False)]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        datum = {number: (value, data) for number, value, data in fields(self.records.get(self.keys[index]))}
        image = decode_jpeg(torch.frombuffer(bytearray(datum[4][1]), dtype=torch.uint8), ImageReadMode.RGB)
        slack = SIDE - CROP
        top, left = torch.randint(slack + 1, (2,)).tolist() if self.training else (slack // 2, slack // 2)
        mirrored = self.training and torch.rand(()) < 0.5
        # Flipping the channels gives Caffe's order. Bytes are the cheapest to send from a loader's worker.
        return image[:, top : top + CROP, left : left + CROP].flip((0, 2) if mirrored else (0,)), datum.get(5, (0,))[0]


def new_model() -> torch.nn.Module:
    return torch_net.build(NET, (3, CROP, CROP)).to(memory_format=torch.channels_last)


def steady_rate(args: argparse.Namespace, training: bool, use: Callable[[torch.Tensor, torch.Tensor], None]) -> float:
    """Samples a second after the first batch."""
    loader = DataLoader(Records(args.data, training), args.batch, shuffle=training, num_workers=args.workers)
    done, start = 0, 0.0
    for images, labels in loader:
        use(images.to(torch.float32, memory_format=torch.channels_last).sub_(MEAN), labels)
        start = start or time.perf_counter()
        done += len(labels)
        if done >= args.samples:
            break
    return float(done - args.batch) / (time.perf_counter() - start)


def train(args: argparse.Namespace) -> dict[str, object]:
    trainer = torch_baseline.make_trainer(new_model(), argparse.Namespace(horovod=False))
    losses = []

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        trainer.optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(trainer.model(images), labels)
        loss.backward()
        trainer.optimizer.step()
        losses.append(loss.item())

    return {"rate": steady_rate(args, True, step), "losses": losses}


def load_caffemodel(model: torch.nn.Module, path: Path) -> None:
    def inside(message: memoryview, wanted: int) -> list[memoryview]:
        return [data for number, _, data in fields(message) if number == wanted]

    blobs = [blob for layer in inside(memoryview(bytearray(path.read_bytes())), 100) for blob in inside(layer, 7)]
    for parameter, blob in zip(model.parameters(), blobs, strict=True):
        parameter.data.copy_(torch.frombuffer(inside(blob, 5)[0], dtype=torch.float32).view(parameter.shape))


def predict(args: argparse.Namespace) -> dict[str, object]:
    model = new_model().eval()
    load_caffemodel(model, args.weights)
    scores = []
    with torch.inference_mode():
        rate = steady_rate(args, False, lambda images, _: scores.append(model(images)))
    theirs = torch.cat(scores)
    with h5py.File(args.expected) as file:
        ours = torch.from_numpy(file["fc8"][: len(theirs)])
    return {"rate": rate, "difference": float((ours - theirs).norm() / theirs.norm())}


def main() -> None:
    tasks = {task.__name__: task for task in (train, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    for name in ("data", "weights", "expected"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("samples", "batch", "threads", "workers"):
        parser.add_argument(f"--{name}", type=int, default=1)
    args = parser.parse_args()
    torch_baseline.keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    print(json.dumps(tasks[args.task](args) | {"version": torch.__version__}))


if __name__ == "__main__":
    main()
