"""Times PyTorch's DataLoader on one data set, in each of the usual ways, for bench/input.py.

It runs in the peer `export`, reads a job from each line of its input, and answers each with a line of JSON. Samples
stay bytes, as ours do, and there are no worker processes: on one core they only add copies.
"""

import io
import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import lmdb
import numpy as np
import torch
from google.protobuf import descriptor_pb2, message_factory
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

Reader = Callable[[int], tuple[Any, int]]


def datum_class() -> Any:  # noqa: ANN401
    file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    fields = file.message_type.add(name="Datum").field
    for number, name in enumerate(["channels", "height", "width", "data", "label"], 1):
        kinds = descriptor_pb2.FieldDescriptorProto
        fields.add(name=name, number=number, type=kinds.TYPE_BYTES if name == "data" else kinds.TYPE_INT32)
    return message_factory.GetMessages([file])["Datum"]


DATUM = datum_class()


def open_data(path: Path) -> tuple[int, Reader]:
    """The number of samples, and what gives each one's label with a tensor or a JPEG's bytes."""
    if path.suffix == ".h5":
        file = h5py.File(path)
        data, labels = file["data"], file["label"][:]
        return len(data), lambda index: (torch.from_numpy(data[index]), int(labels[index]))
    if not (path / "data.mdb").exists():
        files = [(file, label) for label, it in enumerate(sorted(path.iterdir())) for file in sorted(it.iterdir())]
        return len(files), lambda index: (files[index][0].read_bytes(), files[index][1])
    transaction = lmdb.open(str(path), readonly=True, lock=False).begin(buffers=True)
    keys = [bytes(key) for key in transaction.cursor().iternext(values=False)]

    def read(index: int) -> tuple[Any, int]:
        datum = DATUM.FromString(transaction.get(keys[index]))
        if datum.height == 0:
            return datum.data, datum.label
        return torch.frombuffer(datum.data, dtype=torch.uint8).view(-1, datum.height, datum.width), datum.label

    return len(keys), read


def decoders(steps: list[Any]) -> dict[str, Callable[[bytes], Any]]:
    on_pillow, on_tensors = v2.Compose([*steps, v2.PILToTensor()]), v2.Compose(steps)

    def with_pillow(jpeg: bytes) -> Any:  # noqa: ANN401
        image = Image.open(io.BytesIO(jpeg))
        return on_pillow(image if image.mode == "RGB" else image.convert("RGB"))

    return {
        "Pillow": with_pillow,
        "torchvision.io": lambda jpeg: on_tensors(
            decode_jpeg(torch.frombuffer(jpeg, dtype=torch.uint8), ImageReadMode.RGB)
        ),
    }


class Samples(Dataset):  # type: ignore[misc]
    def __init__(self, size: int, read: Reader, decode: Callable[[Any], Any]) -> None:
        self.size, self.read, self.decode = size, read, decode

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, int]:
        stored, label = self.read(index)
        return self.decode(stored), label


def rate(samples: Samples, batch: int, seconds: float, whole_epoch_first: bool) -> float:
    loader = DataLoader(samples, batch, shuffle=True, drop_last=True)
    batches = (each for _ in iter(int, 1) for each in loader)
    for _ in range(len(loader) if whole_epoch_first else 1):
        next(batches)
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        done += len(next(batches)[1])
    return done / (time.perf_counter() - start)


def difference(samples: Samples, batch: int, ours: Path, encoded: bool) -> float:
    """The mean distance between our first batch's pixels and PyTorch's, or infinity if the labels differ."""
    images, labels = (each.numpy() for each in next(iter(DataLoader(samples, batch))))
    pixels = np.fromfile(ours, np.uint8, images.size).reshape(images.shape)
    if not np.array_equal(np.fromfile(ours, np.float32, offset=images.size), labels):
        return float("inf")
    return float(np.abs((pixels[:, ::-1] if encoded else pixels).astype(np.int16) - images).mean())


def run(job: dict[str, Any], size: int, read: Reader) -> dict[str, Any]:
    crop, resized = job["crop"], job["resized"]
    ways: dict[str, Callable[[Any], Any]] = {"": lambda tensor: tensor}
    plain = ways[""]
    if crop:
        ways = decoders([v2.RandomResizedCrop(crop) if resized else v2.RandomCrop(crop), v2.RandomHorizontalFlip()])

        def centre(image: Image.Image) -> Image.Image:
            left, top = ((side - crop) // 2 for side in image.size)  # Caffe rounds down, and torchvision to even
            return image.crop((left, top, left + crop, top + crop))

        plain = decoders([v2.Resize(crop * 8 // 7), centre] if resized else [centre])["Pillow"]
    batch, seconds = job["batch"], job["seconds"]
    return {
        "difference": difference(Samples(size, read, plain), batch, Path(job["first_batch"]), bool(crop)),
        "rates": {name: rate(Samples(size, read, way), batch, seconds, not crop) for name, way in ways.items()},
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    torch.set_num_threads(1)
    opened: dict[str, tuple[int, Reader]] = {}
    for request in map(json.loads, sys.stdin):
        if request["data"] not in opened:
            opened[request["data"]] = open_data(Path(request["data"]))
        print(json.dumps(run(request, *opened[request["data"]])), flush=True)
