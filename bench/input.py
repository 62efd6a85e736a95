"""Times input alone on one core beside PyTorch's DataLoader, and `convert` beside Caffe's convert_imageset.

Usage: ./run python bench/input.py [input|convert] after ./run build. The data is made once, and read from the page
cache. Figures are medians over alternating rounds, and count only if both sides give the same pixels and labels.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from contenders import BenchError, output_of

BENCH = Path(__file__).resolve().parent
BATCH = 64
PHOTOS = 1024


@dataclass(frozen=True)
class Case:
    name: str
    data: str
    made_by: str = ""  # options of `convert`
    crop: int = 0  # with a flip
    resized: bool = False


CASES = [
    Case("raw LMDB, 3x32x32", "small_lmdb"),
    Case("raw LMDB, 3x256x256", "large_lmdb", "--resize 256x256"),
    Case("HDF5, 3x32x32", "small.h5"),
    Case("HDF5, 3x256x256", "large.h5", "--resize 256x256"),
    Case("JPEG files, random resized crop of 224 and flip", "photos", crop=224, resized=True),
    Case("JPEG files, crop of 224 and flip", "photos", crop=224),
    Case("LMDB of 256x256 JPEGs, crop of 227 and flip", "jpeg_lmdb", "--resize 256x256 --encode jpeg", crop=227),
]

# Ours, and Caffe's for the same records.
CONVERSIONS = {
    "raw 256x256": ("--resize 256x256", "--resize_height=256 --resize_width=256"),
    "JPEG 256x256": ("--resize 256x256 --encode jpeg", "--resize_height=256 --resize_width=256 --encode_type=jpg"),
    "files as they are": ("", "--encoded"),
}


def peer(name: str) -> Path:
    return Path(output_of(BENCH / "install", name))


def make_data(folder: Path) -> None:
    photos, thumbnails = folder / "photos", folder / "thumbnails"
    if not photos.exists():
        output_of(peer("export") / "bin/python", BENCH / "photos.py", folder / "unfinished", str(PHOTOS))
        (folder / "unfinished").rename(photos)
    for case in [Case("", thumbnails.name, "--resize 32x32"), *CASES]:
        inputs = [photos] if case.made_by else [thumbnails] * 48
        if not (folder / case.data).exists():
            output_of("windlass", "convert", *inputs, *case.made_by.split(), "--out", folder / case.data)
    lines = [f"{file.relative_to(photos)} {file.parent.name[-1]}\n" for file in sorted(photos.glob("*/*"))]
    (folder / "list.txt").write_text("".join(lines))


def compare_input(folder: Path, rounds: int, seconds: float, only: str) -> None:
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    first_batch = str(folder / "first_batch")
    command = [*pinned, str(peer("export") / "bin/python"), str(BENCH / "torch_input.py")]
    # Otherwise glibc returns each batch's memory to the system, which would halve PyTorch's rate.
    tuned = os.environ | {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=tuned) as torch:
        assert torch.stdin and torch.stdout
        print("Samples a second on one core: Windlass / PyTorch")
        for case in (each for each in CASES if only in each.name):
            data = str(folder / case.data)
            flags = ["--crop", str(case.crop), "--mirror", ""] if case.crop else []
            flags += ["--random-resized-crop", "0.08"] if case.resized else []
            job = vars(case) | {"data": data, "batch": BATCH, "seconds": seconds, "first_batch": first_batch}
            ours, theirs = [], []
            for _ in range(rounds):
                ours.append(
                    float(output_of(*pinned, "bench_input", data, str(BATCH), str(seconds), first_batch, *flags))
                )
                print(json.dumps(job), file=torch.stdin, flush=True)
                answer = json.loads(torch.stdout.readline())
                if answer["difference"] > (0.5 if case.resized else 0):
                    raise BenchError(f"{case.name}: the pixels differ by {answer['difference']} on average")
                theirs.append(answer["rates"])
            rate = statistics.median(ours)
            medians = {way: statistics.median(each[way] for each in theirs) for way in theirs[0]}
            cells = (f"{rate:,.0f} / {other:,.0f} = {rate / other:.2f} {way}" for way, other in medians.items())
            print(f"  {case.name}: {'; '.join(cells)}", flush=True)


def seconds_of(command: list[str], out: Path) -> float:
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    subprocess.run([*command, str(out)], check=True, capture_output=True)
    return time.perf_counter() - start


def first_batch_of(data: Path) -> bytes:
    output_of("bench_input", str(data), "16", "0.001", str(data / "first_batch"), "--crop", "224")
    return (data / "first_batch").read_bytes()


def compare_convert(folder: Path, rounds: int) -> None:
    caffe = str(peer("caffe") / "bin/convert_imageset")
    photos, names = folder / "photos", folder / "list.txt"
    print(f"Images a second on {len(os.sched_getaffinity(0))} cores, start-up and sync included: Windlass / Caffe")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        outs = Path(scratch, "ours"), Path(scratch, "theirs")
        for name, (our_options, their_options) in CONVERSIONS.items():
            commands = (
                ["windlass", "convert", str(names), "--image-root", str(photos), *our_options.split(), "--out"],
                [caffe, *their_options.split(), f"{photos}/", str(names)],
            )
            times = [list(map(seconds_of, commands, outs)) for _ in range(rounds)]
            pairs = list(zip(*map(first_batch_of, outs), strict=True))
            # Caffe's libjpeg 9 upsamples colour in another way, and any change spreads over its block of a JPEG.
            if (difference := sum(abs(a - b) for a, b in pairs) / len(pairs)) > (2 if "jpeg" in our_options else 0.5):
                raise BenchError(f"{name}: the pixels differ by {difference} on average")
            ours, theirs = (PHOTOS / statistics.median(each) for each in zip(*times, strict=True))
            print(f"  {name}: {ours:,.0f} / {theirs:,.0f} = {ours / theirs:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["input", "convert"], help="default: both")
    parser.add_argument("--folder", type=Path, default=BENCH.parent / "build/bench-input", help="for 700 MB of data")
    parser.add_argument("--only", default="", help="the input cases with this in their names")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of one timing of input")
    options = parser.parse_args()
    make_data(options.folder)
    if options.part != "convert":
        compare_input(options.folder, options.rounds, options.seconds, options.only)
    if options.part != "input":
        compare_convert(options.folder, options.rounds)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
