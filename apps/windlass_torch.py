"""Takes a PyTorch model to Windlass and back. Needs torch, onnx and onnxscript; copy this file beside your code.

    windlass_torch.export(model, example, "model.onnx")
    # windlass train --net model.onnx --data train.h5 --loss mse --out run
    windlass_torch.load(model, "run/model.onnx")

The file is an ordinary ONNX model for inference. What training needs besides is in its metadata, a name on each line.
"""

import copy
import functools
import inspect
import os
import warnings
from typing import TypeAlias

import onnx
import torch
from torch import nn

Example: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
BatchNorm = nn.modules.batchnorm._BatchNorm


def export(model: nn.Module, example: Example, path: str | os.PathLike[str], dynamic_shapes: object = None) -> None:
    """Writes `model` for training: BatchNorm, Dropout, frozen weights, buffers and `detach` all keep their meaning.

    `example` is the arguments of `forward`, each with the batch as its first axis. Inputs take the names of those
    arguments, and outputs the keys of the dict that it returns, or else `output`, `output1`...
    `dynamic_shapes` is torch.export's; by default only the batch's size is free. The model is left as it is.
    """
    model = copy.deepcopy(model).cpu()
    if not model.training:
        model.train()
    inputs = tuple(x.cpu() for x in (example if isinstance(example, tuple) else (example,)))
    inputs = tuple(torch.cat([x, x]) if len(x) == 1 else x for x in inputs)  # a size of 1 would be baked in
    notes = _prepare(model)

    results = model(*inputs)
    outputs = _named(results)
    notes["trained"] = _trained(model, list(outputs.values()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
        program = torch.onnx.export(
            model,
            inputs,
            input_names=list(inspect.signature(model.forward).bind(*inputs).arguments),
            output_names=list(outputs),
            dynamic_shapes=dynamic_shapes or tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    proto = program.model_proto
    proto.graph.name = type(model).__name__
    notes["detached"] = [node.output[0] for node in proto.graph.node if _is_detach(node)]
    _tidy(proto.graph)
    onnx.helper.set_model_props(proto, {f"windlass.{key}": "\n".join(names) for key, names in notes.items()})
    onnx.save(proto, path)


def load(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Gives `model` the weights and running statistics in a file that `export` wrote of it and Windlass trained."""
    proto = onnx.load(path)
    if not any(note.key == "windlass.trained" for note in proto.metadata_props):
        raise ValueError(f"{path} does not come from export(), so its weights need not be the model's")
    own = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers(remove_duplicate=False))
    trained = next(note.value for note in proto.metadata_props if note.key == "windlass.trained").splitlines()
    saved = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    misfits = [name for name in saved if (own[name].shape != saved[name].shape if name in own else name in trained)]
    if misfits:
        raise ValueError(f"{path} is of another model: these weights are not in this one: {', '.join(misfits)}")
    with torch.no_grad():
        for name in saved.keys() & own.keys():
            own[name].copy_(torch.tensor(saved[name]))


def _prepare(model: nn.Module) -> dict[str, list[str]]:
    """Puts each module in the form in which the exporter keeps it, and notes what that form hides."""
    notes: dict[str, list[str]] = {"stored_statistics": [], "padding_rows": []}
    for name, module in model.named_modules(remove_duplicate=False):
        prefix = f"{name}." if name else ""
        if isinstance(module, BatchNorm):
            if module.momentum is None or not module.track_running_stats:
                raise ValueError(f"{name}: BatchNorm needs a momentum and running statistics")
            if not module.training:
                notes["stored_statistics"].append(f"{prefix}running_mean")
        elif getattr(module, "track_running_stats", False) or getattr(module, "max_norm", None):
            raise ValueError(f"{name}: only BatchNorm may change its own state in forward")
        elif isinstance(module, nn.Embedding) and module.padding_idx is not None:
            notes["padding_rows"].append(f"{module.padding_idx} {prefix}weight")
        elif isinstance(module, nn.Dropout1d | nn.Dropout2d | nn.Dropout3d):
            module.forward = functools.partial(_drop_channels, module)
    for module in model.modules():
        if isinstance(module, BatchNorm):
            module.eval()
    return notes


def _drop_channels(module: nn.Module, x: torch.Tensor) -> torch.Tensor:
    ones = x.new_ones(x.shape[:2] + (1,) * (x.dim() - 2))
    return x * nn.functional.dropout(ones, module.p, module.training)


def _named(results: object) -> dict[str, torch.Tensor]:
    if isinstance(results, dict):
        return results
    several = results if isinstance(results, tuple | list) else [results]
    return {f"output{i or ''}": result for i, result in enumerate(several)}


def _trained(model: nn.Module, outputs: list[torch.Tensor]) -> list[str]:
    """The parameters that get a gradient. PyTorch's optimizers leave the others alone, and do not even decay them."""
    model.zero_grad()
    if sums := [output.sum() for output in outputs if output.requires_grad]:
        torch.autograd.backward(sums)
    return [name for name, weights in model.named_parameters(remove_duplicate=False) if weights.grad is not None]


def _is_detach(node: onnx.NodeProto) -> bool:
    return any(note.key == "pkg.torch.onnx.fx_node" and "aten.detach" in note.value for note in node.metadata_props)


def _tidy(graph: onnx.GraphProto) -> None:
    """Names nodes after their modules, switches Dropout off for other runtimes, and drops the stack traces."""
    for index, node in enumerate(graph.node):
        scopes = next((note.value for note in node.metadata_props if note.key == "pkg.torch.onnx.name_scopes"), "")
        module = scopes.split("'")[-4:-3]
        node.name = "/".join(filter(None, [*module, f"{node.op_type}_{index}"]))
        if node.op_type == "Dropout":
            del node.input[2:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
