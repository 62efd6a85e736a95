"""Sweeps the reference workloads beside PyTorch, or your own command: ./run bench [OPTIONS] -- train ...

This prepares the workloads' data and PyTorch, and leaves the rest to `windlass sweep`, whose options it takes too.
"""

import argparse
import os
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import workloads
from contenders import ROOT, BenchError, output_of

QUICK_WORKLOADS = ["mlp", "lenet"]


def training(workload: workloads.Workload, folder: Path) -> list[str]:
    data = folder / f"{workload.name}_lmdb"
    if not data.exists():
        images, labels = folder / "images-idx4-ubyte", folder / "labels-idx1-ubyte"
        workload.write_idx(images, labels)
        output_of("windlass", "convert", images, "--labels", labels, "--out", data)
    options = {"solver": workloads.SOLVER, "net": workload.net, "data": data, "batch": workload.batch}
    return ["--", "train", *(f"--{name}={value}" for name, value in options.items())]


def pytorch(workload: workloads.Workload, interface: str | None) -> list[str]:
    python = Path(output_of(ROOT / "bench" / "install", "torch")) / "bin" / "python"
    command = ["env", *([f"GLOO_SOCKET_IFNAME={interface}"] if interface else []), str(python)]
    command += [str(ROOT / "bench" / "torch_baseline.py"), "--rendezvous=file://{folder}/ranks"]
    command += [f"--net={workload.net}", f"--shape={'x'.join(map(str, workload.shape))}"]
    command += [f"--{name}={{{name}}}" for name in ("batch", "threads", "seconds")]
    return ["--", "peer", "PyTorch", *command]


def has(options: list[str], *names: str) -> bool:
    return any(word.split("=")[0] in names for word in options)


def default_options(given: list[str], hosts: str | None) -> list[str]:
    """Without a layout, each way of using this machine's cores with one thread to a worker and with two."""
    options = [] if has(given, "--seconds", "--quick") else ["--seconds=4"]
    if has(given, "--quick") and not has(given, "--scaling"):
        options.append("--scaling=weak,strong")
    if hosts:
        options += [f"--launch-by=bench_on_hosts {hosts}", *([] if has(given, "--workers") else ["--workers=2"])]
    elif not has(given, "--workers", "--threads", "--slurm", "--launch-by"):
        options += ["--skip-crowded", *([] if has(given, "--quick") else ["--threads=1,2"])]
    return options


def main() -> int:
    if "--" in sys.argv:
        return subprocess.call(["windlass", "sweep", *sys.argv[1:]])
    parser = argparse.ArgumentParser("./run bench", description=__doc__, allow_abbrev=False)
    workloads.add_options(parser)
    parser.add_argument(
        "--hosts", metavar="RATE", help="as root: a network namespace for each rank, joined at 1gbit, say"
    )
    parser.add_argument("--no-peers", action="store_true", help="leave PyTorch out")
    parser.add_argument("--out", type=Path, help="the same command continues a sweep there; default: new, under runs/")
    # The empty word makes the workloads come first, so that no value of a sweep's option is taken for one.
    args, given = parser.parse_known_args(["", *sys.argv[1:]])
    args.workloads = args.workloads[1:] or (QUICK_WORKLOADS if has(given, "--quick") and not args.net else [])
    chosen = workloads.chosen(parser, args)

    out = args.out or Path("runs") / f"bench-{datetime.now():%Y%m%d-%H%M%S}"
    data = out.resolve() / ".windlass-bench-data"
    data.mkdir(parents=True, exist_ok=True)
    if args.hosts:
        output_of(ROOT / "run", "build", "bench_on_hosts")
    on_a_cluster = has(given, "--slurm", "--launch-by") or "SLURM_JOB_ID" in os.environ
    interface = "eth0" if args.hosts else None if on_a_cluster else "lo"
    with_peers = not args.no_peers and not has(given, "--device")  # this PyTorch has no CUDA; gpu.py compares on GPUs
    command = ["windlass", "sweep", f"--out={out}", *default_options(given, args.hosts), *given]
    for workload in chosen:
        command += training(workload, data) + (pytorch(workload, interface) if with_peers else [])
    status = subprocess.call(command)
    if status == 0:
        shutil.rmtree(data)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(75)
