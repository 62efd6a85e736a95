"""Writes fixtures/: small exported models, their data, and the weights that PyTorch has after ten steps.

    "$(bench/install export)/bin/python" tests/onnx/make_fixtures.py [NAME...]

NAME.after.onnx holds the weights from double precision. Its notes give the options that ask Windlass for the same
training, the last loss, and how far PyTorch in single precision ends from there, as a share of the distance moved.
"""

import copy
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import families
import h5py
import onnx
import torch
from torch import nn, optim
from torch.nn import functional

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "apps"))
import windlass_torch  # noqa: E402

NAMES = ("resnet", "mobilenet", "unet", "volume", "transformer", "stateful", "idioms", "dice", "masked")
SAMPLES, BATCH, STEPS = 20, 8, 10


@dataclass
class Case:
    model: nn.Module
    data: dict[str, torch.Tensor]  # the inputs, then any target
    loss: object  # of the output and the target; None if the model computes its own
    options: str = "--lr 0.05"
    optimizer: object = field(default=partial(optim.SGD, lr=0.05, momentum=0.9))
    schedule: object = field(default=partial(optim.lr_scheduler.ConstantLR, factor=1))
    clip: float | None = None

    def inputs(self, data):
        return tuple(data[:-1] if self.loss else data)


def warm_cosine(optimizer):
    warmup = optim.lr_scheduler.LinearLR(optimizer, start_factor=1 / 3, total_iters=2)
    cosine = optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS - 3)
    return optim.lr_scheduler.SequentialLR(optimizer, [warmup, cosine], [3])


def normal(*shape):
    return torch.randn(SAMPLES, *shape)


def whole(bound, *shape):
    return torch.randint(bound, (SAMPLES, *shape))


def resnet():
    return Case(
        families.resnet(5, (8, 16)),
        {"data": whole(256, 3, 16, 16).to(torch.uint8), "label": whole(5)},
        functional.cross_entropy,
        "--loss cross-entropy --lr 0.05 --weight-decay 0.01 --schedule cosine --warmup 3",
        partial(optim.SGD, lr=0.05, momentum=0.9, weight_decay=0.01),
        warm_cosine,
    )


def mobilenet():
    blocks = ((8, 3, 8, 4, 8, 2, nn.ReLU), (8, 5, 20, 8, 8, 1, nn.Hardswish), (8, 3, 24, 0, 6, 2, nn.ReLU6))
    return Case(
        families.mobilenet(5, 0, blocks, 16),
        {"data": normal(3, 16, 16), "label": whole(2, 5).float()},
        functional.binary_cross_entropy_with_logits,
        "--loss bce --optimizer nesterov --lr 0.1 --schedule step:4:0.5",
        partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
        partial(optim.lr_scheduler.StepLR, step_size=4, gamma=0.5),
    )


def unet():
    labels = whole(3, 8, 8).masked_fill(normal(8, 8) > 1, -100)
    data = {"image": normal(2, 8, 8), "label": labels}
    return Case(families.UNet(2, 3, 4), data, functional.cross_entropy, "--loss cross-entropy --lr 0.05")


def volume():
    return Case(
        families.volume_net(2, 8, 4, 0),
        {"data": normal(2, 8, 8, 8), "output": normal(4)},
        functional.mse_loss,
        "--loss mse --optimizer adam --lr 0.003 --weight-decay 0.01 --clip-norm 0.3 --beta2 0.9 --epsilon 1e-3",
        partial(optim.Adam, lr=0.003, weight_decay=0.01, betas=(0.9, 0.9), eps=1e-3),
        clip=0.3,
    )


def transformer():
    return Case(
        families.Encoder(12, 6, 8, 2, 3, 0),
        {"tokens": whole(12, 6), "label": whole(3)},
        functional.cross_entropy,
        "--loss cross-entropy --optimizer adamw --lr 0.01 --weight-decay 0.2 --schedule linear --epsilon 1e-5",
        partial(optim.AdamW, lr=0.01, weight_decay=0.2, eps=1e-5),
        partial(optim.lr_scheduler.PolynomialLR, total_iters=STEPS),
    )


def stateful():
    model = families.Stateful(0)
    model.frozen_norm.running_mean.normal_()
    return Case(
        model,
        {"signal": normal(3, 10), "label": normal(2)},
        functional.l1_loss,
        "--loss l1 --lr 0.05 --weight-decay 0.1",
        partial(optim.SGD, lr=0.05, momentum=0.9, weight_decay=0.1),
    )


def idioms():
    data = {"tokens": whole(12, 6), "padding": torch.arange(6) > whole(6, 1), "label": whole(3)}
    return Case(families.Idioms(), data, functional.cross_entropy, "--loss cross-entropy --lr 0.05")


def dice():
    net = nn.Sequential(nn.Conv2d(2, 6, 3, padding=2, dilation=2), nn.PReLU(6), nn.Conv2d(6, 3, 1))
    data = {"image": normal(2, 6, 6), "label": whole(3, 6, 6)}
    return Case(families.DiceAndCrossEntropy(net), data, None, "--loss output:loss --metric dice --lr 0.05")


def masked():
    mask = normal(2, 5, 5) > 0
    data = {"state": normal(2, 5, 5), "target": normal(2, 5, 5).masked_fill(~mask, torch.nan), "mask": mask}
    model = families.MaskedError(nn.Conv2d(2, 2, 3, padding=1, padding_mode="circular"), torch.rand(5, 1))
    return Case(model, data, None, "--loss output:loss --metric mae --lr 0.05")


def loss_of(case, model, data, dtype):
    data = [x.to(dtype) if x.is_floating_point() or x.dtype == torch.uint8 else x for x in data]
    output = model(*case.inputs(data))
    return case.loss(output, data[-1]) if case.loss else output["loss"].mean()


def train(case, dtype):
    """Returns the state after the steps, and the loss over all the data."""
    model = copy.deepcopy(case.model).to(dtype)
    optimizer = case.optimizer(model.parameters())
    schedule = case.schedule(optimizer)
    for step in range(STEPS):
        rows = torch.arange(step * BATCH, (step + 1) * BATCH) % SAMPLES
        optimizer.zero_grad()
        loss_of(case, model, [x[rows] for x in case.data.values()], dtype).backward()
        if case.clip:
            nn.utils.clip_grad_norm_(model.parameters(), case.clip)
        optimizer.step()
        schedule.step()
    return model.state_dict(), loss_of(case, model.eval(), list(case.data.values()), dtype).item()


def example(case, rows):
    return case.inputs([x[:rows].float() if x.dtype == torch.uint8 else x[:rows] for x in case.data.values()])


def write(case, stem):
    windlass_torch.export(case.model, example(case, 3), f"{stem}.onnx")
    with h5py.File(f"{stem}.h5", "w") as file:
        for name, values in case.data.items():
            file[name] = values.to(torch.uint8) if values.dtype == torch.bool else values

    (single, _), (double, loss) = train(case, torch.float32), train(case, torch.float64)
    names = [name for name, _ in case.model.named_parameters()]
    start = case.model.state_dict()
    gap, moved = (torch.cat([(state[n] - double[n]).flatten() for n in names]).norm() for state in (single, start))
    tensors = [onnx.numpy_helper.from_array(values.float().numpy(), name) for name, values in double.items()]
    graph = onnx.helper.make_graph([], "after", [], [onnx.helper.make_empty_tensor_value_info(names[0])], tensors)
    after = onnx.helper.make_model(graph)
    onnx.helper.set_model_props(after, {"options": case.options, "loss": str(loss), "gap": str((gap / moved).item())})
    onnx.save(after, f"{stem}.after.onnx")


def export_plainly(case, rows, path, **options):
    """As a user might, with the batch baked in."""
    model = torch.onnx.export(case.model.eval(), example(case, rows), verbose=False, **options).model_proto
    for part in (*model.graph.node, *model.graph.value_info):
        del part.metadata_props[:]  # stack traces
    Path(f"{path}.data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=256)


def main():
    folder = HERE / "fixtures"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:] or NAMES:
        torch.manual_seed(1)
        case = globals()[name]()
        write(case, folder / name)
        if name == "stateful":
            windlass_torch.export(families.Stateful(0.3), example(case, 1), folder / "dropout.onnx")
        if name in ("transformer", "resnet"):
            for rows in (1, 4):
                export_plainly(case, rows, folder / f"{name}.plain{rows}.onnx")


if __name__ == "__main__":
    main()
