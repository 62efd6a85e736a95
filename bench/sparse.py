"""Times `train --net logistic` on two cores beside Vowpal Wabbit, or measures its memory on very many keys."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from contenders import ROOT, first_cores, launch, output_of
from workloads import positive

VW_MODES = ["", "--adaptive", "--sgd"]
MOST_EXTRA_LOSS = 0.002  # over Vowpal Wabbit's lowest
ENTRY_BYTES = 16  # a key, its weight and AdaGrad's sum


def train(ranks: int, *options: str) -> dict[str, float]:
    """One pass. All ranks may use both cores."""
    with tempfile.TemporaryDirectory() as out:
        command = ["windlass", "train", "--net=logistic", "--epochs=1", f"--out={out}", *options]
        start = time.perf_counter()
        launch((first_cores(2),) * ranks, [command] * ranks)
        seconds = time.perf_counter() - start
        summary = json.loads(Path(out, "summary.json").read_text())
    seconds -= summary["seconds"]["validation"]
    return {"seconds": seconds, "rate": summary["samples_per_second"], **summary["validation"]}


def run_vw(python: Path, data: Path, mode: str, held_out: Path) -> dict[str, float]:
    cores = ",".join(map(str, first_cores(2)))
    script = ROOT / "bench" / "vw_baseline.py"
    result: dict[str, float] = json.loads(
        output_of("taskset", "-c", cores, python, script, data, held_out, *mode.split())
    )
    return result | {"rate": result["rows"] / result["seconds"]}


def make_rows(kind: str, first: int, rows: int, *files: Path) -> None:
    if not all(file.exists() for file in files):
        output_of("bench_clicks", kind, str(first), str(rows), *files)


def compare_rates(args: argparse.Namespace, folder: Path) -> None:
    size, kind = f"{args.rows}-{args.zipf}", f"zipf={args.zipf}"
    data, held_out = folder / f"clicks-{size}.libsvm", folder / f"after-{size}.libsvm"
    vw_data, vw_held_out = data.with_suffix(".vw"), held_out.with_suffix(".vw")
    make_rows(kind, 0, args.rows, data, vw_data)
    make_rows(kind, args.rows, args.rows // 10, held_out, vw_held_out)
    python = Path(output_of(ROOT / "bench" / "install", "vw").strip(), "bin", "python")

    layouts = {"1 rank": (1, 0), "2 workers": (2, 0), "1 server, 1 worker": (2, 1), "1 server, 2 workers": (3, 1)}
    timed: dict[str, Callable[[], dict[str, float]]] = {}
    for mode in args.vw_modes:
        timed[f"vw {mode}".strip()] = partial(run_vw, python, vw_data, mode, vw_held_out)
    for name, (ranks, servers) in layouts.items():
        timed[name] = partial(train, ranks, f"--data={data}", f"--val={held_out}", f"--servers={servers}", "--keep=0")

    rounds = [{name: run() for name, run in timed.items()} for _ in range(args.rounds)]
    losses = {name: result["loss"] for name, result in rounds[0].items()}
    most_loss = min(loss for name, loss in losses.items() if name not in layouts) + MOST_EXTRA_LOSS
    for name in layouts:
        if not losses[name] <= most_loss:
            sys.exit(f"{name}: the held-out log loss is {losses[name]:.4f}, above {most_loss:.4f}")
    rates = {name: statistics.median(each[name]["rate"] for each in rounds) for name in timed}
    best = max(rate for name, rate in rates.items() if name not in layouts and losses[name] <= most_loss)
    print(f"{'':<22} held-out loss  rows/s in training  ratio  seconds in all  ratio")
    for name, rate in rates.items():
        seconds = statistics.median(each[name]["seconds"] for each in rounds)
        whole = args.rows / seconds / best
        print(f"{name:<22} {losses[name]:>13.4f} {rate:>19,.0f} {rate / best:>6.2f} {seconds:>15.2f} {whole:>6.2f}")


def measure_keys(args: argparse.Namespace, folder: Path) -> None:
    print("       keys  seconds in training  seconds in all  the server's peak, MiB  times its keys and rows")
    for keys in (args.keys // 10, args.keys):
        data = folder / f"distinct-{keys}.dummy"
        make_rows("distinct", 0, keys // 40, data)
        with tempfile.TemporaryDirectory() as out:
            command = ["windlass", "train", "--net=logistic", "--epochs=1", "--servers=1", "--format=dummy"]
            command += [f"--data={data}", f"--out={out}/run"]
            measured = [sys.executable, "-c", PEAK_OF_COMMAND, f"{out}/peak", *command]
            start = time.perf_counter()
            launch((first_cores(2),) * 2, [measured, command])
            seconds = time.perf_counter() - start
            rate = json.loads(Path(out, "run", "summary.json").read_text())["samples_per_second"]
            stored = Path(out, "run", "model").glob("*.h5")
            if not 0.99 < sum(part.stat().st_size for part in stored) / (12 * keys) < 1.01:
                sys.exit("the model does not have a weight for each key")
            peak = 1024 * int(Path(out, "peak").read_text())
        times = peak / (keys * ENTRY_BYTES)
        print(f"{keys:>11,} {keys / 40 / rate:>20.2f} {seconds:>15.2f} {peak / 2**20:>23.0f} {times:>24.2f}")


PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], check=True, close_fds=False)
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def main() -> None:
    parser = argparse.ArgumentParser("./run python bench/sparse.py", description=__doc__)
    parser.add_argument("--rows", type=positive, default=2_000_000, help="of click data; default: %(default)s")
    parser.add_argument("--zipf", type=float, default=1.1, help="its exponent, above 1; default: %(default)s")
    parser.add_argument("--rounds", type=positive, default=3, help="to take medians of; default: %(default)s")
    parser.add_argument("--vw-mode", action="append", dest="vw_modes", help=f"to try; default: each of {VW_MODES}")
    parser.add_argument("--keys", type=positive, help="instead, train on so many distinct keys, and on a tenth of them")
    parser.add_argument("--data", type=Path, help="a folder that keeps the generated text for the next time")
    args = parser.parse_args()
    args.vw_modes = args.vw_modes or VW_MODES
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.data or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (measure_keys if args.keys else compare_rates)(args, folder)


if __name__ == "__main__":
    main()
