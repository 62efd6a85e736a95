"""The commands that the docs and --help show work as they are typed."""

import gzip
import os
import random
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_MORE = re.compile(r"--slurm|windlass (status|cancel)|runs/r/")  # Slurm, or a run of ResNet-50


def commands_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [line.removeprefix("./run ") for line in lines if re.search(r"(^| )windlass [a-z]", line)]


def help_of(*words):
    return subprocess.check_output(["windlass", *words, "--help"], text=True)


class Options(unittest.TestCase):
    def test_every_subcommand_has_examples_and_every_shown_option_exists(self):
        names = re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(), re.MULTILINE)
        self.assertGreaterEqual(len(names), 12)
        helps = {name: help_of(name).partition("Examples:") for name in names}
        lines = [line for page in PAGES for line in commands_of(page)]
        for name, (_, _, examples) in helps.items():
            self.assertIn(f"windlass {name}", examples)
            lines += examples.strip().splitlines()
        for line in lines:
            for part in re.split(r"  +(?=[a-z#])", line[line.index("windlass ") + 9 :])[0].split(" -- "):
                if part.split()[0] in helps:
                    known = re.findall(r"--[a-z0-9-]+", helps[part.split()[0]][0])
                    self.assertLessEqual(set(re.findall(r"(?<= )--[a-z0-9-]+", part)), set(known), line)


class Links(unittest.TestCase):
    def test_lead_to_files_and_headings(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
            for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page.name}: {file}")
                if heading:
                    titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                    anchors = [re.sub(r"[^a-z0-9_ -]", "", title.lower()).replace(" ", "-") for title in titles]
                    self.assertIn(heading, anchors, f"{page.name}: {file}")


def png(side, shade):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows = (b"\0" + bytes([shade, 255 - shade, 9]) * side) * side
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


BODY = """
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "fc7" type: "InnerProduct" bottom: "pool" top: "fc7"
        inner_product_param { num_output: 4 weight_filler { type: "gaussian" std: 0.001 } } }
layer { name: "tanh" type: "TanH" bottom: "fc7" top: "fc7" }
layer { name: "fc8" type: "InnerProduct" bottom: "fc7" top: "fc8" inner_product_param { num_output: 10 } }
"""
NET = f"""
layer {{ name: "in" type: "Data" top: "data" top: "label" data_param {{ source: "val.h5" batch_size: 2 }} }}{BODY}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc8" bottom: "label" top: "loss" }}
"""
DEPLOY = f"""
layer {{ name: "in" type: "Input" top: "data" input_param {{ shape {{ dim: 1 dim: 3 dim: 224 dim: 224 }} }} }}{BODY}
layer {{ name: "prob" type: "Softmax" bottom: "fc8" top: "prob" }}
"""
MODEL = [
    "train --net net.prototxt --iters 1 --out made",
    "export --net deploy.prototxt --weights made --features fc8 --out model.onnx",
]


class Page:
    """Runs a page's commands in order, among made-up files of the names that they use."""

    name = ""
    preparation = ()
    is_a_story = True  # otherwise each command is an example of its own, and may write what an earlier one wrote

    def write(self, name, contents):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def make_files(self):
        shutil.copytree(ROOT / "data", self.folder / "data")
        solver = (ROOT / "data/lenet_solver.prototxt").read_text()
        self.write("data/lenet_solver.prototxt", solver.replace("max_iter: 400", "max_iter: 12"))
        self.write("solver.prototxt", 'net: "net.prototxt" max_iter: 12 base_lr: 0.01 lr_policy: "fixed" test_iter: 1')
        self.write("net.prototxt", NET)
        self.write("deploy.prototxt", DEPLOY)
        for name in ["train/cat/0", "train/cat/1", "train/dog/2", "val/cat/3", "val/dog/4"]:
            self.write(f"photos/{name}.png", png(256, 50 * int(name[-1])))
        self.write("train.txt", "train/cat/0.png 0\ntrain/dog/2.png 1\n")
        noise = random.Random(1)
        self.write(
            "train-images-idx3-ubyte.gz", gzip.compress(struct.pack(">4I", 0x803, 2, 4, 4) + noise.randbytes(32))
        )
        self.write("train-labels-idx1-ubyte.gz", gzip.compress(struct.pack(">2I", 0x801, 2) + b"\0\1"))
        self.write(
            "cifar-10-batches-bin/data_batch_1.bin", b"".join(bytes([i]) + noise.randbytes(3072) for i in range(4))
        )
        rows = "".join(f"{i % 2} {i % 2 + 1}:1 {i + 3}:0.5\n" for i in range(64))
        for name in ["train", "test", "other", "new"]:
            self.write(f"{name}.libsvm", rows)
        self.write("day-1.gz", gzip.compress(rows.encode()))
        self.execute("windlass convert photos/train --resize 4x4 --out val.h5")

    def execute(self, line):
        # Examples start more ranks than a small machine has cores.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
        line = line.replace("windlass submit", "windlass submit --dry-run")
        done = subprocess.run(line, shell=True, cwd=self.folder, env=environment, capture_output=True, timeout=200)
        self.assertEqual(done.returncode, 0, f"{line}\n{done.stderr.decode()}")

    def test_commands_run(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.make_files()
        for line in self.preparation:
            self.execute(line if line.startswith("cp ") else f"windlass {line}")
        lines = [line for line in commands_of(ROOT / self.name) if not NEEDS_MORE.search(line)]
        self.assertTrue(lines)
        for line in lines:
            if (out := re.search(r"--out (\S+)", line)) and not self.is_a_story:
                self.execute(f"rm -rf {out[1]}")
            self.execute(line)


class Readme(Page, unittest.TestCase):
    name = "README.md"
    preparation = (*MODEL, "train --net model.onnx --data photos/train --loss cross-entropy --iters 1 --out runs/b")


class Training(Page, unittest.TestCase):
    name, preparation = "docs/training.md", ["convert val.h5 --out train/1.h5"]


class Checkpoints(Page, unittest.TestCase):
    name = "docs/checkpoints.md"


class Data(Page, unittest.TestCase):
    name, is_a_story = "docs/data.md", False


class Images(Page, unittest.TestCase):
    name, preparation = "docs/images.md", ["convert cifar-10-batches-bin/data_batch_1.bin --out cifar.h5"]


class Predict(Page, unittest.TestCase):
    name = "docs/predict.md"
    preparation = (
        "train --solver data/lenet_solver.prototxt --out runs/lenet",
        "train --solver solver.prototxt --out runs/caffenet",
        "convert val.h5 --out val_lmdb",
        "cp runs/caffenet/model.caffemodel .",
    )


class PyTorch(Page, unittest.TestCase):
    name = "docs/pytorch.md"
    preparation = (
        *MODEL,
        "cp made/model.caffemodel .",
        "convert photos/train --resize 224x224 --out train.h5",
        "cp train.h5 val.h5",
    )


class Logistic(Page, unittest.TestCase):
    name = "docs/logistic.md"


class Reports(Page, unittest.TestCase):
    name = "docs/reports.md"


class Scaling(Page, unittest.TestCase):
    name = "docs/scaling.md"


if __name__ == "__main__":
    unittest.main()
