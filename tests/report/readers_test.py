"""What runs leave for people, read by the programs that people use."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TENSORBOARD = Path(os.environ.get("WINDLASS_PEERS", CACHE / "windlass-peers")) / "tensorboard"
ODD = "<img src=x onerror=alert(1)>&amp;"

NET = f"""
layer {{ name: "input" type: "Data" top: "data" top: "label" transform_param {{ scale: 0.004 }}
        data_param {{ source: "{ROOT}/data/fashion-mnist/test.h5" batch_size: 16 backend: LMDB }} }}
layer {{ name: "scores" type: "InnerProduct" bottom: "data" top: "scores" inner_product_param {{ num_output: 10 }} }}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }}
layer {{ name: "odd" type: "Accuracy" bottom: "scores" bottom: "label" top: "{ODD}" include {{ phase: TEST }} }}
"""


class Runs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "net.prototxt").write_text(NET)

    def execute(self, *command, status=0):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=200)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout if status == 0 else done.stderr

    def train(self, out, options="", ranks=1):
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        usual = "--net net.prototxt --device cpu --threads 1 --val-every 20 --log-every 5"
        self.execute(*launcher, "windlass", "train", "--out", out, *f"{usual} {options}".split())


class Folders(Runs):
    def test_a_run_in_progress_has_a_report_and_damage_is_named(self):
        self.train("a", "--iters 40")
        summary, metrics = self.folder / "a/summary.json", self.folder / "a/metrics.jsonl"
        summary.write_text(summary.read_text()[:100])
        self.assertIn("a/summary.json: is damaged", self.execute("windlass", "report", "a", status=2))
        summary.unlink()
        lines = metrics.read_text()
        metrics.write_text(lines + '{"step": 45, "sec')
        self.assertIn("at step 40 and has not finished", self.execute("windlass", "report", "a", "--out", "pages"))
        self.assertIn("Training loss", (self.folder / "pages/report.html").read_text())
        metrics.write_text(lines.replace('{"step":10,', "{step:10,"))
        self.assertIn("a/metrics.jsonl:2: is damaged", self.execute("windlass", "report", "a", status=2))
        self.assertIn("b: there is no such folder", self.execute("windlass", "report", "a/../b", status=2))
        self.assertFalse((self.folder / "a/report.html").exists())


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.charts, self.texts, self.attributes = set(), [], [], set()
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)
        if tag == "svg":
            self.charts.append(dict(attrs)["aria-label"])

    def handle_data(self, data):
        self.texts.append(data)


# Lists the text that a chart cuts off, and says whether the page scrolls sideways.
MEASURE = """<script>
const faults = [...document.querySelectorAll('svg text')].filter(text => {
  const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
  return !own.width || own.left < chart.left || own.right > chart.right || own.bottom > chart.bottom;
}).map(text => text.textContent);
if (document.documentElement.scrollWidth > innerWidth) faults.push('scrolls');
document.body.textContent = 'cut off:' + JSON.stringify(faults);
</script>"""


@unittest.skipUnless(shutil.which("chromium"), "needs chromium")
class Chromium(Runs):
    def browse(self, file):
        options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={self.folder}/profile"]
        options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=600,900"]
        return Page(self.execute("chromium", *options, "--dump-dom", (self.folder / file).as_uri()))

    def test_runs_and_a_sweep_show_whole_and_names_stay_text(self):
        self.train(ODD, "--iters 60")
        self.train("b", "--iters 60 --servers 1 --sync asp --slow-worker 1:3", ranks=3)
        sweep = "windlass sweep --workers 1 --quick --out s -- train --net net.prototxt --iters 9"
        self.execute(*sweep.split())
        self.execute("windlass", "report", ODD, "b", "s", "--out", "all.html")

        page = self.browse("all.html")
        self.assertFalse(page.tags & {"img", "script", "link", "iframe"})
        self.assertFalse(page.attributes & {"src", "href", "onerror"})
        self.assertIn(ODD, page.texts)
        self.assertIn(f"Validation: {ODD}", page.charts)
        for title in [
            "Training loss",
            "Throughput",
            "phase and rank",
            "Stragglers",
            "Staleness",
            "speed-up",
            "efficiency",
        ]:
            self.assertIn(title, "|".join(page.charts))
        self.assertEqual(sum(text.startswith("The bottleneck") for text in page.texts), 2)

        scripted = (self.folder / "all.html").read_text().replace("Content-Security-Policy", "none") + MEASURE
        (self.folder / "measured.html").write_text(scripted)
        self.assertEqual(json.loads("".join(self.browse("measured.html").texts).split("cut off:")[1]), [])


READ_EVENTS = """
import json, sys
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
events = EventAccumulator(sys.argv[1]).Reload()
print(json.dumps({tag: [[event.step, make_ndarray(event.tensor_proto).item()] for event in events.Tensors(tag)]
                  for tag in events.PluginTagToContent("scalars")}))
"""


@unittest.skipUnless((TENSORBOARD / ".complete").exists(), "needs `bench/install tensorboard`")
class TensorBoard(Runs):
    def test_reads_each_step_once_after_a_run_has_gone_back_to_a_checkpoint(self):
        self.train("a", "--iters 40 --checkpoint-every 12")
        for lost in ["checkpoints/step-00000036", "checkpoints/step-00000040"]:
            shutil.rmtree(self.folder / "a" / lost)
        for lost in ["summary.json", "model.caffemodel"]:
            (self.folder / "a" / lost).unlink()
        self.train("a", "--iters 50")

        scalars = json.loads(self.execute(TENSORBOARD / "bin/python", "-c", READ_EVENTS, "a"))
        records = [json.loads(line) for line in (self.folder / "a/metrics.jsonl").read_text().splitlines()]
        self.assertEqual([step for step, _ in scalars["train/loss"]], list(range(5, 55, 5)))
        for tag, expected in {
            "train/loss": [record["loss"] for record in records if "loss" in record],
            f"validation/{ODD}": [record["validation"][ODD] for record in records if "validation" in record],
        }.items():
            for (_, value), wanted in zip(scalars[tag], expected, strict=True):
                self.assertAlmostEqual(value, wanted, places=5)


if __name__ == "__main__":
    unittest.main()
