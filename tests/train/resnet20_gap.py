"""Measures how far PyTorch in fp32 drifts from itself in fp64, on the ten steps of ResNet20IsTheSameOnAnyLayout.

Run it in the checkout's root, with a Python that has torch and numpy:

  h5dump -d data -b LE -o data.bin data/fashion-mnist/train.h5    (and likewise label.bin)
  PYTHONPATH=bench python tests/train/resnet20_gap.py data.bin label.bin START.caffemodel [RESULT.caffemodel ...]

START is the model after `--iters 0`. Each RESULT is compared with the fp64 weights too.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch

import torch_net

STEPS, BATCH, RATE, SHAPE = 10, 5, 1e-4, (1, 28, 28)


def fields(message, wanted):
    """The values of a protobuf message's field that holds bytes."""
    place = 0

    def number():
        nonlocal place
        value = shift = 0
        while True:
            byte = message[place]
            place, value, shift = place + 1, value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while place < len(message):
        tag = number()
        if tag & 7 == 0:
            number()
            continue
        size = number() if tag & 7 == 2 else {1: 8, 5: 4}[tag & 7]
        if tag >> 3 == wanted:
            yield message[place : place + size]
        place += size


def trained_weights(file):
    layers = [layer for layer in fields(Path(file).read_bytes(), 100) if next(fields(layer, 2)) != b"BatchNorm"]
    values = b"".join(next(fields(blob, 5)) for layer in layers for blob in fields(layer, 7))
    return torch.tensor(np.frombuffer(values, "f4"))


def train(model, images, labels, dtype):
    model = copy.deepcopy(model).to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, momentum=0.9)
    for x, y in zip(images.split(BATCH)[:STEPS], labels.split(BATCH), strict=False):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x.to(dtype)), y).backward()
        optimizer.step()
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def main(data, label, start, *results):
    torch.set_num_threads(1)
    images = torch.tensor(np.fromfile(data, "u1")).view(-1, *SHAPE)
    labels = torch.tensor(np.fromfile(label, "f4")).long()
    model = torch_net.build(Path("bench/nets/resnet20.prototxt"), SHAPE)
    torch.nn.utils.vector_to_parameters(trained_weights(start), model.parameters())
    exact = train(model, images, labels, torch.float64)
    moved = (exact - trained_weights(start)).norm()
    others = {"PyTorch in fp32": train(model, images, labels, torch.float32)}
    for name, weights in (others | {file: trained_weights(file) for file in results}).items():
        print(f"{name}: {(weights - exact).norm() / moved:.3g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
