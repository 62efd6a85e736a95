"""The jobs of gpu.py that measure speed, idle time and memory beside PyTorch. They run one at a time."""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import partial

import workloads
from contenders import BenchError
from gpu_session import ROOT, WINDLASS, Job, MissError, Run, Session, SkipError

MOST_IDLE_PERCENT = 5
MOST_MEMORY_SHARE = 0.7
STREAMED_STEPS = 200


@dataclass(frozen=True)
class Targets:
    """The least ratios to PyTorch's samples a second."""

    eager: float = 0
    fastest: float = 0


class GpuWatch:
    """What the driver says of the first visible GPU while a run trains."""

    def __init__(self, session: Session, steps: int) -> None:
        self.log, self.steps = session.log, steps
        self.first_record = math.inf
        self.busy_percents: list[int] = []
        self.peak_bytes = 0
        self.others_bytes = self.read()[1]

    @staticmethod
    def read() -> tuple[int, int]:
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        query = [
            "nvidia-smi",
            f"--id={gpu}",
            "--query-gpu=utilization.gpu,memory.used",
            "--format=csv,noheader,nounits",
        ]
        busy, mebibytes = map(int, subprocess.check_output(query, text=True, timeout=20).split(","))
        return busy, mebibytes << 20

    def __call__(self) -> None:
        busy, used = self.read()
        self.peak_bytes = max(self.peak_bytes, used - self.others_bytes)
        recorded = re.findall(r"^step (\d+)", self.log.read_text(), re.MULTILINE)
        if recorded:
            self.first_record = min(self.first_record, time.monotonic())
        # A reading looks back by up to a second.
        if time.monotonic() > self.first_record + 1 and int(recorded[-1]) < self.steps:
            self.busy_percents.append(busy)


def require_progress(losses: list[float]) -> None:
    if not (all(map(math.isfinite, losses)) and losses[-1] < losses[0]):
        raise BenchError(f"the loss went from {losses[0]} to {losses[-1]}")


def judged(met: bool, finding: str) -> str:
    if not met:
        raise MissError(finding)
    return finding


@dataclass
class Contest:
    """One net, on Windlass and in each of PyTorch's modes."""

    workload: workloads.Workload
    precision: str
    modes: list[str]
    targets: Targets = field(default_factory=Targets)
    streams: bool = False  # from LMDB, with targets for idle time and memory

    rates: dict[str, float] = field(default_factory=dict)  # of "windlass" and of each mode that has run
    watch: GpuWatch | None = None
    pytorch_bytes: int = 0

    def time_windlass(self, session: Session) -> str:
        workload = self.workload
        images, labels, data = (session.scratch / name for name in ("images-idx4-ubyte", "labels-idx1-ubyte", "lmdb"))
        workload.write_idx(images, labels)
        written = session.run(WINDLASS, "convert", str(images), "--labels", str(labels), "--out", str(data))
        options = ["--solver", str(workloads.SOLVER), "--net", str(workload.net), "--keep", "0"]
        options += ["--threads", "1"] if session.args.rehearse else []  # as PyTorch has
        options += ["--batch", str(workload.batch), *session.on_gpu(self.precision, heavy=True), "--data", str(data)]
        if self.streams:
            # A data set that a run does not read to its end is not copied to the GPU.
            repeats = STREAMED_STEPS * workload.batch // int(re.findall(r"Wrote (\d+)", written)[0])
            runs = [self.stream(session, [*options, *[str(data)] * repeats])]
        else:
            runs = self.repeat(session, options)
        for run in runs:
            records = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
            require_progress([record["loss"] for record in records if "loss" in record])
        self.rates["windlass"] = statistics.median(run.summary["steady_samples_per_second"] for run in runs)
        notes = re.findall(r"the data .* the GPU|cuDNN has no .*", runs[-1].output)
        return "; ".join([f"{self.rates['windlass']:,.0f} samples/s", *notes])

    def repeat(self, session: Session, options: list[str]) -> list[Run]:
        """Each run sizes the next, and the first does nothing else."""
        runs: list[Run] = []
        steps = workloads.FEWEST_STEPS
        for _ in range(4):
            runs.append(session.train(*options, "--iters", str(steps)))
            samples = runs[-1].summary["steady_samples_per_second"] * session.args.seconds
            steps = max(workloads.FEWEST_STEPS, round(samples / self.workload.batch))
        return runs[1:]

    def stream(self, session: Session, options: list[str]) -> Run:
        steps = workloads.FEWEST_STEPS if session.args.rehearse else STREAMED_STEPS
        watch = GpuWatch(session, steps) if shutil.which("nvidia-smi") else None
        run = session.train(*options, "--iters", str(steps), meanwhile=watch or tuple)
        if not session.args.rehearse:
            run.require_saying("is streamed to the GPU")
        self.watch = watch
        return run

    def time_pytorch(self, mode: str, session: Session) -> str:
        workload, args = self.workload, session.args
        if args.rehearse and mode != "eager-nhwc":
            raise SkipError("it needs a GPU")
        options = [
            f"--net={workload.net}",
            f"--shape={'x'.join(map(str, workload.shape))}",
            f"--batch={workload.batch}",
        ]
        options += [f"--mode={mode}", f"--seconds={args.seconds}", f"--device={'cpu' if args.rehearse else 'cuda'}"]
        options += ["--bf16"] if self.precision == "bf16" and not args.rehearse else []
        output = session.run(sys.executable, str(ROOT / "bench/torch_baseline.py"), *options)
        report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        require_progress(report["losses"])
        self.rates[mode] = report["samples_per_second"]
        self.pytorch_bytes = report.get("peak_tensor_bytes", self.pytorch_bytes)
        return f"{self.rates[mode]:,.0f} samples/s"

    def judge_speed(self, modes: list[str], target: float, _session: Session) -> str:
        timed = [mode for mode in modes if mode in self.rates]
        if "windlass" not in self.rates or not timed:
            raise SkipError("a timing is missing")
        best = max(timed, key=self.rates.__getitem__)
        ratio = self.rates["windlass"] / self.rates[best]
        finding = judged(ratio >= target, f"{ratio:.2f} times {best}" + (f"; the target is {target}" if target else ""))
        if timed != modes:
            raise SkipError(f"{finding}; but {', '.join(mode for mode in modes if mode not in timed)} did not run")
        return finding

    def judge_idle(self, _session: Session) -> str:
        if not self.watch or len(self.watch.busy_percents) < 5:
            raise SkipError("nvidia-smi gave too few readings")
        idle = 100 - statistics.mean(self.watch.busy_percents)
        finding = f"idle {idle:.1f}% over {len(self.watch.busy_percents)} readings"
        return judged(idle < MOST_IDLE_PERCENT, f"{finding}; the target is under {MOST_IDLE_PERCENT}%")

    def judge_memory(self, _session: Session) -> str:
        if not self.watch or not self.watch.peak_bytes or not self.pytorch_bytes:
            raise SkipError("a reading is missing")
        share = self.watch.peak_bytes / self.pytorch_bytes
        finding = f"the process took {self.watch.peak_bytes / 2**30:.2f} GiB, {share:.0%} of eager PyTorch's tensors"
        return judged(share <= MOST_MEMORY_SHARE, f"{finding}; the target is {MOST_MEMORY_SHARE:.0%}")

    def verdicts(self) -> dict[str, Job]:
        eager = [mode for mode in self.modes if mode.startswith("eager")]
        jobs: dict[str, Job] = {
            "against-eager": partial(self.judge_speed, eager, self.targets.eager),
            "against-fastest": partial(self.judge_speed, self.modes, self.targets.fastest),
        }
        if self.streams:
            jobs |= {"idle": self.judge_idle, "memory": self.judge_memory}
        return jobs


def timings(contests: list[Contest]) -> dict[str, Job]:
    """torch.compile comes last, since it takes longest and may find no time left."""
    jobs: dict[str, Job] = {f"{each.workload.name}-windlass": each.time_windlass for each in contests}
    peers = [(each, mode) for each in contests for mode in each.modes]
    for each, mode in sorted(peers, key=lambda peer: peer[1].startswith("compile")):
        jobs[f"{each.workload.name}-torch-{mode}"] = partial(each.time_pytorch, mode)
    return jobs | {f"{each.workload.name}-{name}": job for each in contests for name, job in each.verdicts().items()}
