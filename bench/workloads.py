"""What is timed: a net, the shape of its samples, its batch, and synthetic data that it can learn."""

import argparse
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import prototxt

NETS = Path(__file__).resolve().parent / "nets"
SOLVER = NETS / "solver.prototxt"
SHAPES = {"mlp": (1, 28, 28), "lenet": (1, 28, 28), "cifar10_quick": (3, 32, 32), "resnet20": (3, 32, 32)}
# Nets that no kernel was tuned to.
UNSEEN_SHAPES = {
    "unseen/resnet18": (3, 224, 224),
    "unseen/odd_vgg": (3, 45, 45),
    "unseen/strided": (1, 29, 29),
    "unseen/fire": (3, 131, 131),
    "unseen/wide_kernels": (2, 97, 61),
    "unseen/bottleneck": (3, 75, 75),
}
FEWEST_STEPS = 20  # enough to see the loss fall


@dataclass(frozen=True)
class Workload:
    net: Path
    shape: tuple[int, ...]
    batch: int  # for each core
    classes: int

    @property
    def name(self) -> str:
        return self.net.stem

    def samples(self, count: int) -> Iterator[tuple[bytes, int]]:
        """Each class's pattern plus noise. Pixels are 0 to 3, so that nets need no scaling.

        Classes differ in frequency and brightness too, which any net picks up within a few steps.
        """
        generator = random.Random(0)
        size = math.prod(self.shape)
        low_bits = int.from_bytes(b"\1" * size, "big")
        patterns = [
            int.from_bytes(bytes(2 * (generator.randrange(self.classes) <= label) for _ in range(size)), "big")
            for label in range(self.classes)
        ]
        weights = [1 / (label + 1) for label in range(self.classes)]
        for label in generator.choices(range(self.classes), weights, k=count):
            yield (patterns[label] + (generator.getrandbits(8 * size) & low_bits)).to_bytes(size, "big"), label

    def write_idx(self, images: Path, labels: Path) -> None:
        count = max(16 * self.batch, min(10_000, 2**28 // math.prod(self.shape)))
        with images.open("wb") as image_file, labels.open("wb") as label_file:
            for file, extents in ((image_file, (count, *self.shape)), (label_file, (count,))):
                file.write(struct.pack(f">HBB{len(extents)}I", 0, 8, len(extents), *extents))
            for pixels, label in self.samples(count):
                image_file.write(pixels)
                label_file.write(bytes([label]))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def image_shape(text: str) -> tuple[int, ...]:
    channels, height, width = map(positive, text.split("x"))
    return channels, height, width


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(SHAPES)}; `unseen` is six other nets"
    )
    parser.add_argument("--net", type=Path, help="a prototxt classifier to time instead")
    parser.add_argument("--shape", type=image_shape, help="of one of its samples, as in 3x224x224")
    parser.add_argument("--batch", type=positive, help="default: the net's own")


def chosen(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Workload]:
    def load(net: Path, shape: tuple[int, ...]) -> Workload:
        if not net.is_file():
            parser.error(f"{net} is not a file")
        layers = prototxt.training_layers(net)
        settings = [message for layer in layers for messages in layer.children.values() for message in messages]
        batches = [int(size) for message in settings for size in message.all("batch_size")]
        widths = [int(width) for message in settings for width in message.all("num_output")]
        if not batches or not widths:
            parser.error(f"{net} needs a data layer with a batch_size and a layer with weights")
        return Workload(net.resolve(), shape, args.batch or batches[0], min(10, widths[-1]))

    if bool(args.net) != bool(args.shape):
        parser.error("--net and --shape go together")
    shapes = SHAPES | UNSEEN_SHAPES
    names = [name for given in args.workloads for name in (UNSEEN_SHAPES if given == "unseen" else [given])]
    for name in names:
        if name not in shapes:
            parser.error(f"no workload is named {name}: choose from unseen, {', '.join(shapes)}")
    names = names or ([] if args.net else list(SHAPES))
    own = [load(args.net, args.shape)] if args.net else []
    return [load(NETS / f"{name}.prototxt", shapes[name]) for name in names] + own
