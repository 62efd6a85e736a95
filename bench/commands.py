"""Times each subcommand, from launch to exit, on made-up inputs of a usual size and of ten times that."""

import argparse
import json
import os
import random
import shutil
import statistics
import struct
import tempfile
import time
from pathlib import Path

from contenders import ROOT, BenchError, output_of
from workloads import positive

SAMPLES, LAYERS, RECORDS, RANKS, ROWS = 6_000, 300, 50_000, 400, 20_000
NET = f"--net {ROOT}/data/lenet.prototxt"

# What follows > is the name under which the output stays, for later commands.
COMMANDS = {
    "convert, idx to LMDB": "convert images-idx3-ubyte --labels labels-idx1-ubyte --out out>lmdb",
    "convert, LMDB to gzipped HDF5": "convert lmdb --gzip 4 --out out.h5>data.h5",
    "inspect, LMDB": "inspect lmdb",
    "inspect --statistics, HDF5": "inspect data.h5 --statistics",
    "train, an epoch": f"train {NET} --data data.h5 --no-val --epochs 1 --out out>run",
    "test": "test run --data lmdb",
    "predict, to CSV": "predict run --data lmdb --out out.csv",
    "predict, to HDF5": "predict run --data data.h5 --out out.h5",
    "inspect, a deep net": "inspect deep.prototxt --data lmdb",
    "train, two steps of it": "train --net deep.prototxt --data lmdb --iters 2 --out out>deep",
    "export, that net": "export deep --data lmdb --out out.onnx>deep.onnx",
    "train, two steps of the export": "train --net deep.onnx --data data.h5 --loss cross-entropy --iters 2 --out out",
    "train, logistic": "train --net logistic --data rows.libsvm --epochs 1 --out out>logistic",
    "predict, logistic": "predict logistic --data rows.libsvm --out out.csv",
    "report, many records and ranks": "report long --out out.html",
    "estimate, from that run": "estimate long --link 100",
    "submit --dry-run, many staged files": "submit --dry-run --stage staged -- train --net deep.prototxt",
}


def write_inputs(scale: int) -> None:
    generator = random.Random(scale)
    count = SAMPLES * scale
    Path("images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + generator.randbytes(784 * count))
    Path("labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + bytes(i % 10 for i in range(count)))

    layers = ['name: "in" type: "Data" top: "x0" top: "label" data_param { batch_size: 4 backend: LMDB }']
    for i in range(LAYERS * scale // 2):
        dense = 'inner_product_param { num_output: 10 weight_filler { type: "xavier" } }'
        layers.append(f'name: "d{i}" type: "InnerProduct" bottom: "x{i}" top: "x{i + 1}" {dense}')
        layers.append(f'name: "t{i}" type: "TanH" bottom: "x{i + 1}" top: "x{i + 1}"')
    layers.append(f'name: "loss" type: "SoftmaxWithLoss" bottom: "x{LAYERS * scale // 2}" bottom: "label" top: "loss"')
    Path("deep.prototxt").write_text("".join(f"layer {{ {layer} }}\n" for layer in layers))

    keys = ((sorted(generator.sample(range(1, 10**7), 20))) for _ in range(ROWS * scale))
    Path("rows.libsvm").write_text("".join(f"{row[0] % 2} {':1 '.join(map(str, row))}:1\n" for row in keys))
    Path("staged").mkdir()
    for i in range(RANKS * scale):
        Path(f"staged/{i}").touch()


def write_long_run(scale: int) -> None:
    shutil.copytree("run", "long")
    first = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])
    lines = (json.dumps(first | {"step": step, "loss": 1 / step}) + "\n" for step in range(1, RECORDS * scale))
    Path("long/metrics.jsonl").write_text("".join(lines))
    summary = json.loads(Path("run/summary.json").read_text())
    summary["ranks"] = [summary["ranks"][0] | {"rank": i, "index": i} for i in range(RANKS * scale)]
    Path("long/summary.json").write_text(json.dumps(summary))


def measure(command: str, rounds: int) -> tuple[float, float]:
    """The median seconds, and the peak in MiB."""
    words, _, kept = command.partition(">")
    seconds = []
    for _ in range(rounds):
        for out in Path().glob("out*"):
            shutil.rmtree(out) if out.is_dir() else out.unlink()
        start = time.perf_counter()
        output_of("/usr/bin/time", "--format=%M", "--output=peak", "windlass", *words.split())
        seconds.append(time.perf_counter() - start)
    if kept:
        next(Path().glob("out*")).rename(kept)
    return statistics.median(seconds), int(Path("peak").read_text()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the inputs")
    args = parser.parse_args()
    figures: dict[str, list[tuple[float, float]]] = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as scratch:
        root = (args.keep or Path(scratch)).resolve()
        for scale in (1, 10):
            (root / str(scale)).mkdir(parents=True)
            os.chdir(root / str(scale))
            write_inputs(scale)
            for name, command in COMMANDS.items():
                if command.startswith("report"):
                    write_long_run(scale)
                figures[name].append(measure(command, args.rounds))
    print("| Command | Seconds | At ten times the size | Ratio | Peak MiB |\n" + "|---" * 5 + "|")
    for name, ((usual, usual_peak), (large, large_peak)) in figures.items():
        print(f"| {name} | {usual:.2f} | {large:.2f} | {large / usual:.1f} | {usual_peak:.0f}, {large_peak:.0f} |")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        raise SystemExit(str(error)) from error
