"""Training throughput of PyTorch on one workload: the figure to beat. Run it with the Python of `bench/install torch`.

    python torch_baseline.py lenet --mode compile-nhwc --threads 2
    python torch_baseline.py lenet --device cuda --mode graph-nhwc
    python torch_baseline.py --net vgg.prototxt --shape 3x224x224 --batch 8
    GLOO_SOCKET_IFNAME=lo torchrun --master-addr 127.0.0.1 --nproc-per-node 2 torch_baseline.py lenet
    mpirun -n 2 python torch_baseline.py lenet --horovod --mode eager

Batches lie ready in (device) memory, so the peer pays nothing for input. One step is forward, loss, backward, gradient
exchange and SGD with momentum and weight decay. The last line printed is JSON.
"""

import argparse
import ctypes
import json
import math
import os
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist
from torch import nn

import prototxt
import torch_net
import workloads

MODES = ["eager", "eager-nhwc", "compile", "compile-nhwc", "graph", "graph-nhwc"]
BATCHES = 8
TIMED_PARTS = 5

Step = Callable[[], torch.Tensor]  # trains on one batch and returns the loss


@dataclass
class Trainer:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    rank: int = 0
    workers: int = 1
    agree: Callable[[int], int] = int  # gives every rank the first rank's number


def keep_freed_memory() -> None:
    """Stops glibc handing activations back to the kernel, which costs PyTorch up to a third of a CPU step."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, 2**31 - 1)
    libc.mallopt(m_mmap_max, 0)


def broadcast(count: int) -> int:
    box = [count]
    dist.broadcast_object_list(box)
    return box[0]


def make_trainer(model: nn.Module, args: argparse.Namespace) -> Trainer:
    solver = prototxt.read(workloads.SOLVER)
    rate, momentum, decay = (float(solver.get(name)) for name in ("base_lr", "momentum", "weight_decay"))
    fused = {} if args.horovod else {"fused": True}  # Horovod needs a PyTorch without fused SGD
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, momentum=momentum, weight_decay=decay, **fused)
    if args.horovod:
        import horovod.torch as hvd

        hvd.init()
        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
        return Trainer(model, optimizer, hvd.rank(), hvd.size(), hvd.broadcast_object)
    if "RANK" in os.environ:
        rank, workers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        backend = "nccl" if args.device == "cuda" else "gloo"
        dist.init_process_group(backend, args.rendezvous, rank=rank, world_size=workers)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        return Trainer(model, optimizer, rank, workers, broadcast)
    return Trainer(model, optimizer)


def captured(steps: list[Step]) -> list[Step]:
    """Each whole step as one CUDA graph. The graphs share memory, so replay them in order."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for step in steps[:3]:  # picks cuDNN's engines and makes the momentum buffers
            step()
    torch.cuda.current_stream().wait_stream(side)
    pool = torch.cuda.graph_pool_handle()

    def capture(step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool):
            loss = step()

        def replay() -> torch.Tensor:
            graph.replay()
            return loss.clone()

        return replay

    return [capture(step) for step in steps]


def measure(workload: workloads.Workload, args: argparse.Namespace) -> None:
    on_gpu = args.device == "cuda"
    if on_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")

    layout = torch.channels_last if args.mode.endswith("nhwc") else torch.contiguous_format
    trainer = make_trainer(torch_net.build(workload.net, workload.shape).to(args.device, memory_format=layout), args)
    if args.mode.startswith("compile"):
        trainer.model = torch.compile(trainer.model, mode="reduce-overhead" if on_gpu else None)

    samples = list(workload.samples(BATCHES * workload.batch * trainer.workers))[trainer.rank :: trainer.workers]
    images = torch.frombuffer(bytearray().join(pixels for pixels, _ in samples), dtype=torch.uint8)
    images = images.view(-1, *workload.shape).to(args.device, torch.float32, memory_format=layout)
    labels = torch.tensor([label for _, label in samples], device=args.device)
    batches = list(zip(images.split(workload.batch), labels.split(workload.batch), strict=True))
    losses: list[torch.Tensor] = []
    as_graphs = args.mode.startswith("graph")

    def train_on(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        trainer.optimizer.zero_grad()
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16, cache_enabled=not as_graphs):
            loss = nn.functional.cross_entropy(trainer.model(x), y)
        loss.backward()
        trainer.optimizer.step()
        return loss.detach()

    cycle: list[Step] = [partial(train_on, x, y) for x, y in batches]
    if as_graphs:
        cycle = captured(cycle)

    def seconds_per_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            losses.append(cycle[len(losses) % BATCHES]())
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    seconds_per_step(3)
    timed_steps = trainer.agree(round(args.seconds / seconds_per_step(2)))
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # which cuDNN's trials of engines have raised
    steps = math.ceil(max(timed_steps, workloads.FEWEST_STEPS - len(losses)) / TIMED_PARTS)
    step = statistics.median(seconds_per_step(steps) for _ in range(TIMED_PARTS))
    if trainer.rank == 0:
        result = {
            "version": f"{'horovod+' if args.horovod else ''}torch {torch.__version__}",
            "workload": workload.name,
            "mode": args.mode,
            "workers": trainer.workers,
            "threads": torch.get_num_threads(),
            "batch": workload.batch,
            "step_ms": round(step * 1e3, 3),
            "samples_per_second": workload.batch * trainer.workers / step,
            "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
            "losses": [round(loss.item(), 5) for loss in losses],
        }
        if on_gpu and args.mode.startswith("eager"):  # a graph's replay allocates nothing
            result["peak_tensor_bytes"] = torch.cuda.max_memory_allocated() - images.nbytes // BATCHES * (BATCHES - 1)
        print(json.dumps(result))
    if dist.is_initialized():
        dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    workloads.add_options(parser)
    parser.add_argument("--mode", choices=MODES, default="eager-nhwc")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bf16", action="store_true", help="autocast to bfloat16")
    parser.add_argument("--horovod", action="store_true")
    parser.add_argument("--rendezvous", default="env://", help="where DDP's ranks meet")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4, help="length of the timed part")
    args = parser.parse_args()
    workload, *others = workloads.chosen(parser, args)
    if others:
        parser.error("choose one workload")
    if args.mode.startswith("graph") and (args.device != "cuda" or args.horovod or "RANK" in os.environ):
        parser.error(f"--mode {args.mode} needs --device cuda and one process")

    keep_freed_memory()
    torch.set_flush_denormal(True)  # before the other threads start, which inherit it
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    try:
        measure(workload, args)
    except torch_net.UnsupportedError as error:
        parser.exit(2, f"{workload.net}: {error}\n")


if __name__ == "__main__":
    main()
