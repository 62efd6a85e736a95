"""The benchmark's scripts keep up with the program. No test looks at a speed."""

import json
import math
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TORCH = Path(os.environ.get("WINDLASS_PEERS", CACHE / "windlass-peers")) / "torch"


def bench(options):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", BENCH / "compare.py", *options.split(), "--out", scratch]
        subprocess.run(command, check=True, timeout=250)
        return json.loads(Path(scratch, "sweep.json").read_text())


class OurRuns(unittest.TestCase):
    def test_threads_and_ranks_learn_the_same_from_the_synthetic_data(self):
        sweep = bench("lenet --workers 1,2 --batch 16 --threads 1,2 --no-peers --seconds 0 --rounds 1")
        losses = {(row["workers"], row["threads"]): row["trials"][0]["late_loss"] for row in sweep["results"]}
        self.assertLess(losses[1, 1], math.log(10))
        self.assertAlmostEqual(losses[2, 1], losses[1, 2], delta=1e-3)


@unittest.skipUnless((TORCH / ".complete").exists(), "needs `bench/install torch`")
class PyTorchRuns(unittest.TestCase):
    def test_learns_the_synthetic_data(self):
        sweep = bench("lenet --workers 2 --batch 16 --seconds 0 --rounds 1")
        self.assertEqual([row["program"] for row in sweep["results"]], ["Windlass", "PyTorch"])
        self.assertLess(sweep["results"][1]["trials"][0]["late_loss"], math.log(10))
        self.assertIn("torch 2.", sweep["platform"]["PyTorch"])

    def test_models_have_their_known_sizes(self):
        script = """
import torch_net, workloads
for name, shape in workloads.SHAPES.items():
    print(sum(weights.numel() for weights in torch_net.build(workloads.NETS / f"{name}.prototxt", shape).parameters()))
"""
        sizes = subprocess.check_output([TORCH / "bin/python", "-Bc", script], text=True, cwd=BENCH).split()
        self.assertEqual(sizes, ["5824522", "431080", "145578", "272474"])


if __name__ == "__main__":
    unittest.main()
