"""The program with the real PyTorch and ONNX Runtime. Each test skips unless bench/install has supplied its peers."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS = Path(os.environ.get("WINDLASS_PEERS", CACHE / "windlass-peers"))

BEFORE = """
import h5py, torch
from torch import nn
torch.manual_seed(1)
features = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1)
model = nn.Sequential(*features, nn.Flatten(), nn.Linear(144, 2))
label = torch.arange(200) % 2
images = torch.randn(200, 1, 8, 8) + label.view(-1, 1, 1, 1)
for name in ("train.h5", "val.h5"):
    with h5py.File(name, "w") as file:
        file["data"], file["label"] = images, label
"""

AFTER = """
outputs = model.eval()(images).detach()
assert (outputs.argmax(1) == label).float().mean() > 0.95
with h5py.File("pytorch.h5", "w") as file:
    file["output"] = outputs
try:
    windlass_torch.load(nn.Linear(2, 2), "runs/a/model.onnx")
    raise SystemExit("another model took the weights")
except ValueError as error:
    assert "absent here" in str(error), error
with torch.no_grad():
    next(model.parameters()).zero_()
windlass_torch.load(torch.compile(nn.DataParallel(model)), "runs/a/model.onnx")
assert torch.equal(model(images), outputs)
"""


AWKWARD = """
import h5py, onnx, torch, torchvision, windlass_torch
from torch import nn
from torchvision.models.convnext import CNBlockConfig

class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, dy: -dy)

class Then(nn.Linear):
    def __init__(self, step):
        super().__init__(3, 3)
        self.step = step

    def forward(self, x):
        return self.step(self, super().forward(x))

for model, cause in (
    (Then(lambda self, x: Reversed.apply(x)), "a backward of your own"),
    (Then(lambda self, x: x if self.training else x.sigmoid()), "differs in eval()"),
    (nn.utils.spectral_norm(nn.Linear(3, 3)), "its own state"),
):
    try:
        windlass_torch.export(model, torch.randn(2, 3), "refused.onnx")
        raise SystemExit(f"exported despite {cause}")
    except ValueError as error:
        assert cause in str(error), error

frozen = Then(lambda self, x: self.norm(nn.functional.batch_norm(x, self.mean, self.variance)))
frozen.norm, frozen.mean, frozen.variance = nn.BatchNorm1d(3), nn.Buffer(torch.randn(3)), nn.Buffer(torch.rand(3))
windlass_torch.export(frozen, torch.randn(2, 3), "frozen.onnx")
notes = {note.key: note.value for note in onnx.load("frozen.onnx").metadata_props}
assert notes["windlass.stored_statistics"] == "mean", notes

model = torchvision.models.ConvNeXt([CNBlockConfig(8, None, 2)], 0.25, layer_scale=1, num_classes=3)
model = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(12, 3, 1), model)
images = torch.randn(5, 3, 16, 16)
windlass_torch.export(model, images, "model.onnx")
assert [node.op_type for node in onnx.load("model.onnx").graph.node].count("Dropout") == 1, "for stochastic depth"
with h5py.File("data.h5", "w") as file:
    file["data"], file["output"] = images, model.eval()(images).detach()
"""


def needs(*peers):
    missing = [name for name in peers if not (PEERS / name / ".complete").exists()]
    return unittest.skipIf(missing, f"run bench/install for {' and '.join(missing)}")


class InScratchFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_here(self, *command):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=250)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def expect_from_runtime(self, model, data, *expected):
        options = [f"--expect={path}" for path in expected]
        self.run_here(PEERS / "ort/bin/python", "-B", ROOT / "bench/onnx_runtime.py", model, data, *options)


@needs("export", "ort")
class RoundTrip(InScratchFolder):
    def test_the_documented_steps(self):
        section = (ROOT / "docs/pytorch.md").read_text().split("\n## ")[0]
        blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
        self.assertEqual([language for language, _ in blocks], ["python", "sh", "python"])
        (_, export), (_, train), (_, load) = blocks
        shutil.copy(ROOT / "apps/windlass_torch.py", self.folder)
        train = f"import subprocess; subprocess.run({shlex.split(train)}, check=True)\n"
        self.run_here(PEERS / "export/bin/python", "-c", BEFORE + export + train + load + AFTER)
        self.run_here("windlass", "predict", "runs/a", "--out", "windlass.h5")
        self.run_here("windlass", "export", "runs/a", "--out", "copy.onnx")
        self.expect_from_runtime("copy.onnx", "val.h5", "pytorch.h5", "windlass.h5")


@needs("export", "ort")
class Export(InScratchFolder):
    def test_it_keeps_stochastic_depth_and_refuses_what_it_cannot_keep(self):
        shutil.copy(ROOT / "apps/windlass_torch.py", self.folder)
        self.run_here(PEERS / "export/bin/python", "-c", AWKWARD)
        self.run_here("windlass", "predict", "--net", "model.onnx", "--data", "data.h5", "--out", "windlass.h5")
        self.expect_from_runtime("model.onnx", "data.h5", "data.h5", "windlass.h5")


@needs("ort")
class CaffeExport(InScratchFolder):
    def test_nets_give_the_same_outputs_in_onnx_runtime(self):
        shutil.copy(ROOT / "tests/onnx/fixtures/resnet.h5", self.folder)
        net = ("--net", ROOT / "tests/onnx/layers.prototxt", "--data", "resnet.h5")
        self.run_here("windlass", "train", *net, "--iters", "3", "--lr", "0.01", "--out", "run")
        trained = (*net, "--weights", "run/model.caffemodel", "--features", "joined,probabilities")
        self.run_here("windlass", "predict", *trained, "--out", "windlass.h5")
        self.run_here("windlass", "export", *trained, "--out", "net.onnx")
        self.expect_from_runtime("net.onnx", "resnet.h5", "windlass.h5")


if __name__ == "__main__":
    unittest.main()
