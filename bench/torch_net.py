"""Builds the torch.nn model that a PyTorch user would write for a prototxt classifier."""

import operator
from functools import reduce
from pathlib import Path

import torch
from torch import fx, nn

import prototxt
from prototxt import Message


class UnsupportedError(Exception):
    pass


def pair(settings: Message, name: str, default: int) -> tuple[int, int]:
    """A window's height and width, given as in `kernel_size` or as in `kernel_h` and `kernel_w`."""
    both = settings.all(name) or [str(default)]
    stem = name.removesuffix("_size")
    return int(settings.get(f"{stem}_h", both[0])), int(settings.get(f"{stem}_w", both[-1]))


def window(settings: Message) -> tuple[tuple[int, int], ...]:
    return pair(settings, "kernel_size", 1), pair(settings, "stride", 1), pair(settings, "pad", 0)


def pooling(settings: Message) -> nn.Module:
    average = settings.get("pool") == "AVE"
    if settings.flag("global_pooling"):
        return nn.AdaptiveAvgPool2d(1) if average else nn.AdaptiveMaxPool2d(1)
    return (nn.AvgPool2d if average else nn.MaxPool2d)(
        *window(settings), ceil_mode=settings.get("round_mode") != "FLOOR"
    )


def modules_for(layer: Message) -> list[nn.Module]:
    """Lazy modules take their input widths from the first batch, and then become the ordinary ones."""
    match layer.get("type"):
        case "Convolution":
            settings = layer.child("convolution_param")
            outputs, groups = int(settings.get("num_output")), int(settings.get("group", "1"))
            dilation, bias = pair(settings, "dilation", 1), settings.flag("bias_term", True)
            return [nn.LazyConv2d(outputs, *window(settings), dilation, groups, bias)]
        case "InnerProduct":
            settings = layer.child("inner_product_param")
            return [nn.Flatten(), nn.LazyLinear(int(settings.get("num_output")), settings.flag("bias_term", True))]
        case "Pooling":
            return [pooling(layer.child("pooling_param"))]
        case "BatchNorm" if not layer.child("batch_norm_param").flag("use_global_stats"):
            return [nn.LazyBatchNorm2d(affine=False)]
        case "ReLU":
            slope = float(layer.child("relu_param").get("negative_slope", "0"))
            return [nn.LeakyReLU(slope) if slope else nn.ReLU()]
        case "LRN" if layer.child("lrn_param").get("norm_region") != "WITHIN_CHANNEL":
            settings = layer.child("lrn_param")
            alpha, beta, k = (float(settings.get(*field)) for field in (("alpha", "1"), ("beta", "0.75"), ("k", "1")))
            return [nn.LocalResponseNorm(int(settings.get("local_size", "5")), alpha, beta, k)]
        case "Dropout":
            return [nn.Dropout(float(layer.child("dropout_param").get("dropout_ratio", "0.5")))]
        case "Sigmoid":
            return [nn.Sigmoid()]
        case "TanH":
            return [nn.Tanh()]
        case "Flatten":
            return [nn.Flatten()]
    raise UnsupportedError(f"layer {layer.get('name')}: the baseline cannot build this {layer.get('type')} layer")


class Builder:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.graph = fx.Graph()
        self.modules: dict[str, nn.Module] = {}
        self.blobs: dict[str, fx.Node] = {}
        self.scores: list[fx.Node] = []

    def module(self, node: fx.Node) -> nn.Module | None:
        return self.modules.get(node.target)

    def is_flat(self, node: fx.Node) -> bool:
        flattens = isinstance(self.module(node), nn.Flatten)
        return flattens or any(map(self.is_flat, node.all_input_nodes[:1]))

    def add(self, layer: Message) -> None:
        kind, tops = layer.get("type"), layer.all("top")
        inputs = [self.blobs.get(name) for name in layer.all("bottom")]  # None for the labels
        crop = layer.child("transform_param").all("crop_size")
        if kind == "Data" and all(self.shape[1:] == (int(side), int(side)) for side in crop):
            self.blobs[tops[0]] = self.graph.placeholder("x")
        elif kind == "SoftmaxWithLoss":
            self.scores.append(inputs[0])
        elif kind != "Accuracy":
            self.blobs[tops[0]] = self.compute(layer, inputs)

    def compute(self, layer: Message, inputs: list[fx.Node]) -> fx.Node:
        kind, eltwise = layer.get("type"), layer.child("eltwise_param")
        if kind == "Concat":
            return self.graph.call_function(torch.cat, (inputs, int(layer.child("concat_param").get("axis", "1"))))
        if kind == "Eltwise" and not eltwise.all("coeff"):
            function = {"SUM": operator.add, "PROD": operator.mul, "MAX": torch.maximum}[
                eltwise.get("operation", "SUM")
            ]
            return reduce(lambda a, b: self.graph.call_function(function, (a, b)), inputs)
        if kind == "Scale" and len(inputs) == 1:
            norm = self.module(inputs[0])
            if isinstance(norm, nn.LazyBatchNorm1d | nn.LazyBatchNorm2d) and not norm.affine:
                self.modules[inputs[0].target] = type(norm)(affine=True)
                return inputs[0]
        modules = modules_for(layer)
        node = inputs[0]
        if kind == "BatchNorm" and self.is_flat(node):
            modules = [nn.LazyBatchNorm1d(affine=False)]
        for module in modules:
            name = f"layer{len(self.modules)}"
            self.modules[name] = module
            node = self.graph.call_module(name, (node,))
        return node

    def work_in_place(self) -> None:
        """Lets sums and ReLUs overwrite an input that nothing else reads, backward included."""
        spare = nn.Conv2d | nn.Linear | nn.LazyBatchNorm1d | nn.LazyBatchNorm2d | nn.MaxPool2d | nn.AvgPool2d
        for node in self.graph.nodes:
            for first in node.all_input_nodes[:1]:
                if len(first.users) > 1 or not (isinstance(self.module(first), spare) or first.target is operator.iadd):
                    continue
                if node.target is operator.add:
                    node.target = operator.iadd
                elif isinstance(self.module(node), nn.ReLU | nn.LeakyReLU):
                    self.modules[node.target].inplace = True


def build(net: Path, shape: tuple[int, ...]) -> nn.Module:
    """A model from a batch of images to [batch, classes] scores."""
    builder = Builder(shape)
    for layer in prototxt.training_layers(net):
        builder.add(layer)
    if len(builder.scores) != 1:
        raise UnsupportedError("the baseline needs exactly one SoftmaxWithLoss layer")
    builder.graph.output(builder.graph.call_function(torch.flatten, (builder.scores[0], 1)))
    builder.work_in_place()
    model = fx.GraphModule(builder.modules, builder.graph)
    with torch.no_grad():
        model(torch.zeros(2, *shape))
    return model
