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
from collections.abc import Callable
from typing import Any, TypeAlias

import onnx
import torch
from onnxscript import FLOAT, opset20
from torch import nn
from torch.nn import functional
from torch.utils import _python_dispatch, _pytree

Example: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
Function: TypeAlias = Callable[..., object]
Arguments: TypeAlias = tuple[Any, ...]
Keywords: TypeAlias = dict[str, Any] | None
BatchNorm = nn.modules.batchnorm._BatchNorm


def export(model: nn.Module, example: Example, path: str | os.PathLike[str], dynamic_shapes: object = None) -> None:
    """Writes `model` for training: BatchNorm, Dropout, frozen weights, buffers and `detach` all keep their meaning.

    `example` is the arguments of `forward`, each with the batch as its first axis. Inputs take the names of those
    arguments, and outputs the keys of the dict that it returns, or else `output`, `output1`...
    `dynamic_shapes` is torch.export's; by default only the batch's size is free. The model is left as it is.
    """
    model = copy.deepcopy(_unwrapped(model)).cpu()
    if not model.training:
        model.train()
    inputs = tuple(x.cpu() for x in (example if isinstance(example, tuple) else (example,)))
    inputs = tuple(torch.cat([x, x]) if len(x) == 1 else x for x in inputs)  # a size of 1 would be baked in
    notes, running_means = _prepare(model)
    outputs = _try_out(model, inputs)
    notes["trained"] = _trained(model, list(outputs.values()))
    model.forward = _rewritten(model.forward)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
        program = torch.onnx.export(
            model,
            inputs,
            input_names=list(inspect.signature(model.forward).bind(*inputs).arguments),
            output_names=list(outputs),
            dynamic_shapes=dynamic_shapes or tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),
            custom_translation_table={torch.ops.aten.bernoulli.p: _bernoulli, torch.ops.aten.unbind.int: _unbind},
            opset_version=opset20.version,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    proto = program.model_proto
    proto.graph.name = type(model).__name__
    notes["detached"] = [node.output[0] for node in proto.graph.node if _is_detach(node)]
    means = {node.input[3] for node in proto.graph.node if node.op_type == "BatchNormalization"}
    notes["stored_statistics"] = sorted(means - running_means)
    _tidy(proto.graph)
    onnx.helper.set_model_props(proto, {f"windlass.{key}": "\n".join(names) for key, names in notes.items()})
    onnx.save(proto, path)


def load(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Gives `model` the weights and running statistics in a file that `export` wrote of it and Windlass trained."""
    proto = onnx.load(path)
    if not any(note.key == "windlass.trained" for note in proto.metadata_props):
        raise ValueError(f"{path} does not come from export(), so its weights need not be the model's")
    model = _unwrapped(model)
    own = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers(remove_duplicate=False))
    trained = next(note.value for note in proto.metadata_props if note.key == "windlass.trained").splitlines()
    saved = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    misfits = [
        f"{name} is {tuple(values.shape)} there and {tuple(own[name].shape) if name in own else 'absent'} here"
        for name, values in saved.items()
        if (own[name].shape != values.shape if name in own else name in trained)
    ]
    if misfits:
        raise ValueError(f"{path} is of another model: {'; '.join(misfits)}")
    with torch.no_grad():
        for name in saved.keys() & own.keys():
            own[name].copy_(torch.tensor(saved[name]))


def _unwrapped(model: nn.Module) -> nn.Module:
    """Without DDP, DataParallel and torch.compile, which would add to the name of every weight."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def _prepare(model: nn.Module) -> tuple[dict[str, list[str]], set[str]]:
    """Puts each module in the form in which the exporter keeps it.

    Returns what that form hides: some notes, and the means of the BatchNorms that train.
    """
    notes: dict[str, list[str]] = {"padding_rows": []}
    running_means = set()
    for name, module in model.named_modules(remove_duplicate=False):
        prefix = f"{name}." if name else ""
        if isinstance(module, BatchNorm):
            if module.momentum is None or not module.track_running_stats:
                raise ValueError(f"{name}: BatchNorm needs a momentum and running statistics")
            if module.training:
                running_means.add(f"{prefix}running_mean")
        elif getattr(module, "max_norm", None):
            raise ValueError(f"{name}: only BatchNorm may change its own state in forward")
        elif isinstance(module, nn.Embedding) and module.padding_idx is not None:
            notes["padding_rows"].append(f"{module.padding_idx} {prefix}weight")
    for module in model.modules():
        if isinstance(module, BatchNorm):
            module.eval()
    return notes, running_means


class _MeanMasks(_python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    """Gives every random mask its mean, as the file does outside training."""

    def __torch_dispatch__(
        self, function: Function, _: object, args: Arguments = (), kwargs: Keywords = None
    ) -> object:
        if function is torch.ops.aten.bernoulli_.float:
            return args[0].fill_(args[1] if len(args) > 1 else 0.5)
        return function(*args, **kwargs or {})


def _try_out(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> dict[str, torch.Tensor]:
    """The outputs. One graph serves for training and validation, so it must do in both what the model does."""
    evaluated = copy.deepcopy(model).eval()
    before = copy.deepcopy(model.state_dict() | dict(model.named_buffers()))
    with _MeanMasks():
        outputs = _named(model(*inputs))
    for name, values in (model.state_dict() | dict(model.named_buffers())).items():
        if not torch.allclose(values, before[name], 0, 0, equal_nan=True):
            raise ValueError(f"{name}: only BatchNorm may change its own state in forward")
    for name, expected in _named(evaluated(*inputs)).items():
        found, expected = outputs.get(name, expected).float().nan_to_num(), expected.float().nan_to_num()
        if found.shape != expected.shape or (found - expected).norm() > 1e-3 * expected.norm():
            raise ValueError(f"{name}: forward is random or differs in eval(), by more than BatchNorm and dropout")
    return outputs


class _Rewriting(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Replaces the calls that the exporter would lose, mistranslate or fail on."""

    def __torch_function__(
        self, function: Function, _: object, args: Arguments = (), kwargs: Keywords = None
    ) -> object:
        if not torch.is_grad_enabled():
            args, kwargs = _pytree.tree_map_only(torch.Tensor, _detached, (args, kwargs))
        name = getattr(function, "__name__", "")
        if name == "pixel_unshuffle":
            return _unshuffled(*args, **kwargs or {})
        if name.startswith("adaptive_avg_pool"):
            args = (args[0].contiguous(), *args[1:])  # or it restores the input's strides in a loop
        if name.startswith("adaptive_max_pool") and not name.endswith("indices"):
            axes = int(name[-2])
            sizes = (args[1],) * axes if isinstance(args[1], int) else args[1]
            windows = [
                divmod(extent, size or extent) for extent, size in zip(args[0].shape[-axes:], sizes, strict=True)
            ]
            if not any(rest for _, rest in windows):
                return getattr(functional, f"max_pool{axes}d")(args[0], [window for window, _ in windows])
        return function(*args, **kwargs or {})


def _unshuffled(input: torch.Tensor, downscale_factor: int) -> torch.Tensor:
    """The exporter writes SpaceToDepth, which orders the channels otherwise."""
    apart = input.unflatten(-1, (-1, downscale_factor)).unflatten(-3, (-1, downscale_factor))
    return apart.movedim((-3, -1), (-4, -3)).flatten(-5, -3)


def _detached(x: torch.Tensor) -> torch.Tensor:
    return x.detach() if x.requires_grad else x


def _rewritten(forward: Function) -> Function:
    @functools.wraps(forward)
    def wrapped(*args: object, **kwargs: object) -> object:
        with _Rewriting():
            return forward(*args, **kwargs)

    return wrapped


# The exporter matches these two to its operators by the names of their arguments.
def _bernoulli(self: FLOAT, p: float) -> FLOAT:
    """Stochastic depth and the dropout of channels draw such masks."""
    means = opset20.Expand(opset20.Constant(value_float=p), opset20.Shape(self))
    return opset20.Dropout(means, opset20.Constant(value_float=1 - p))[0]


def _unbind(self: FLOAT, dim: int = 0) -> list[FLOAT]:
    """The exporter's own fails on an axis of 1, such as a GRU's layers."""
    return [opset20.Gather(self, opset20.Constant(value_int=i), axis=dim) for i in range(self.shape[dim])]


def _named(results: object) -> dict[str, torch.Tensor]:
    if isinstance(results, dict):
        return results
    several = results if isinstance(results, tuple | list) else [results]
    return {f"output{i or ''}": result for i, result in enumerate(several)}


def _trained(model: nn.Module, outputs: list[torch.Tensor]) -> list[str]:
    """The parameters that get a gradient. PyTorch's optimizers leave the others alone, and do not even decay them."""
    model.zero_grad()
    if sums := [output.sum() for output in outputs if output.requires_grad]:
        _require_plain_gradients(sums)
        torch.autograd.backward(sums)
    return [name for name, weights in model.named_parameters(remove_duplicate=False) if weights.grad is not None]


def _require_plain_gradients(results: list[torch.Tensor]) -> None:
    steps = {result.grad_fn for result in results}
    seen = set()
    while steps:
        seen.add(step := steps.pop())
        if isinstance(step, torch.autograd.function.BackwardCFunction):
            raise ValueError(f"{step.name()}: ONNX has no form for a backward of your own; write it with detach()")
        steps |= {before for before, _ in step.next_functions if before is not None and before not in seen}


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
