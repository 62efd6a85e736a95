"""The benchmark quotes only sound runs, and keeps up with the program. No test looks at a speed."""

import math
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from compare import Comparison, best_on_two_cores, setups_here, table
from contenders import BenchError, Launch, PyTorch, Result, Windlass, checked, launch
from workloads import FEWEST_STEPS, NETS, SHAPES, Workload

LENET = Workload(NETS / "lenet.prototxt", SHAPES["lenet"], batch=16, classes=10)
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TORCH = Path(os.environ.get("WINDLASS_PEERS", CACHE / "windlass-peers")) / "torch"


def runs(*rates):
    return [Result(rate, None, 20, 2, 1, 0.5, 100) for rate in rates]


class Figures(unittest.TestCase):
    def test_unsound_runs_are_refused(self):
        run, falling = Launch([], 0.5, 100), [4.0, 3.0, 2.0, 1.0]
        self.assertEqual(checked(run, falling, 50).late_loss, 1)
        for losses, rate, cause in [
            ([1.0, 1.0, 1.0, 1.0], 50, "did not fall"),
            ([4.0, 3.0, 2.0, math.nan, 1.0], 50, "not finite"),
            (falling, 0, "rate"),
        ]:
            with self.assertRaisesRegex(BenchError, cause):
                checked(run, losses, rate)

    def test_a_failed_launch_shows_its_output(self):
        with self.assertRaisesRegex(BenchError, "status 3:\nstep 1\nwhy"):
            launch(setups_here()["1-core"], [["sh", "-c", "echo step 1; echo why >&2; exit 3"]])

    def test_ratios_are_of_medians_and_of_each_sides_best(self):
        comparisons = [
            Comparison("net", "1-core", 8, runs(900), runs(100)),
            Comparison("net", "2-threads", 16, runs(10, 30, 80), runs(20, 20, 40)),
            Comparison("net", "2-ranks", 16, runs(60), runs(10)),
        ]
        self.assertIn("1.50 (0.50 to 2.00)", table(comparisons))
        self.assertEqual(best_on_two_cores(comparisons), {"net": 3})


class WindlassRuns(unittest.TestCase):
    def test_learns_the_synthetic_data_in_every_setup(self):
        with tempfile.TemporaryDirectory() as scratch:
            windlass = Windlass(LENET, Path(scratch), seconds=0)
            losses = {name: windlass.train(setup, FEWEST_STEPS).late_loss for name, setup in setups_here().items()}
        self.assertLess(losses["1-core"], math.log(LENET.classes))
        if "2-ranks" in losses:
            self.assertAlmostEqual(losses["2-ranks"], losses["2-threads"], delta=1e-3)


@unittest.skipUnless((TORCH / ".complete").exists(), "needs `bench/install torch`")
class PyTorchRuns(unittest.TestCase):
    def test_learns_the_synthetic_data(self):
        with tempfile.TemporaryDirectory() as scratch:
            result = PyTorch(LENET, Path(scratch), 0, TORCH / "bin/python").measure([*setups_here().values()][-1])
        self.assertLess(result.late_loss, math.log(LENET.classes))

    def test_models_have_their_known_sizes(self):
        script = """
import torch_net, workloads
for name, shape in workloads.SHAPES.items():
    print(sum(weights.numel() for weights in torch_net.build(workloads.NETS / f"{name}.prototxt", shape).parameters()))
"""
        sizes = subprocess.check_output([TORCH / "bin/python", "-Bc", script], text=True).split()
        self.assertEqual(sizes, ["5824522", "431080", "145578", "272474"])


if __name__ == "__main__":
    unittest.main()
