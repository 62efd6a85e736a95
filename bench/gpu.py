"""Does all that a GPU host is needed for, within eight minutes and without fetching anything: see docs/gpu.md.

Run it from the checkout's root, with a Python that has PyTorch and with mpirun on PATH. The checks run side by side,
then the timings one at a time. Each has a time limit, and one that fails does not stop the others.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import workloads
from contenders import BenchError

ROOT = Path(__file__).resolve().parent.parent
WINDLASS = str(ROOT / "build/bin/windlass")
LENET = ["--solver", "data/lenet_solver.prototxt"]
PRECISIONS = ["fp32", "tf32", "bf16"]
LEAST_ACCURACY = 0.87
SHARE_FOR_CHECKS = 0.5  # of the time


class SkipError(Exception):
    pass


@dataclass(frozen=True)
class Verdict:
    name: str
    status: str
    seconds: float
    finding: str


@dataclass(frozen=True)
class Session:
    """One check's commands. They share its log, its scratch folder and its deadline."""

    args: argparse.Namespace
    deadline: float
    log: Path
    scratch: Path

    def start(self, argv: list[str]) -> subprocess.Popen[bytes]:
        if time.monotonic() >= self.deadline:
            raise SkipError("no time was left")
        with self.log.open("a") as log:
            print("$", shlex.join(argv), file=log, flush=True)
            return subprocess.Popen(
                argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def finish(self, process: subprocess.Popen[bytes], limit: float = math.inf) -> int:
        try:
            return process.wait(max(0, min(limit, self.deadline - time.monotonic())))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)  # which mpirun passes on to its ranks
            try:
                process.wait(3)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            raise BenchError("it ran out of time") from None

    def run(self, *argv: str) -> str:
        before = self.log.stat().st_size
        status = self.finish(self.start(list(argv)))
        output = self.log.read_bytes()[before:].decode(errors="replace")
        if status != 0:
            raise BenchError(f"status {status}: {' | '.join(output.strip().splitlines()[-4:])[-600:]}")
        return output

    def on_gpu(self, precision: str, *, heavy: bool = False) -> list[str]:
        """A rehearsal takes the simulated GPU, or the CPU for work that is too heavy for that."""
        return ["--device", "cpu"] if heavy and self.args.rehearse else ["--device", "cuda", "--precision", precision]

    def train(self, launcher: Callable[[list[str]], list[str]], *options: str) -> tuple[Path, str]:
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        return out, self.run(*launcher([WINDLASS, "train", *options, "--out", str(out), "--timeout", "60"]))


def summary(run: Path) -> dict[str, Any]:
    return dict(json.loads((run / "summary.json").read_text()))


def on_ranks(count: int, command: list[str]) -> list[str]:
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(count), *command]


def as_two_hosts(command: list[str], second: tuple[str, ...] = ()) -> list[str]:
    """NCCL takes two ranks on one GPU only if they seem to be on different hosts. They then talk over loopback."""
    network = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_DEBUG=WARN"]
    first_rank, second_rank = (["env", *network, f"NCCL_HOSTID={name}"] for name in ("first", "second"))
    return on_ranks(1, [*first_rank, *command, ":", "-n", "1", *second_rank, *second, *command])


def check_tests(program: str, pattern: str, session: Session, wrapper: tuple[str, ...] = ()) -> str:
    if session.args.rehearse:
        pattern = pattern.replace("cuda", "simulated_gpu").replace("fp32", "no_cudnn") + "*"
    output = session.run(*wrapper, str(ROOT / "build/bin" / program), f"--gtest_filter={pattern}", "--gtest_brief=1")
    passed = re.search(r"PASSED +\] ([1-9]\d*)", output)
    if not passed or "SKIPPED" in output:
        raise BenchError("tests were skipped, or none ran")
    return f"{passed[1]} tests"


def check_memory_accesses(session: Session) -> str:
    if session.args.rehearse or not shutil.which("compute-sanitizer"):
        raise SkipError("it needs a GPU and compute-sanitizer")
    # The libraries probe with calls that may fail, and the module checks the status of its own.
    sanitizer = ("compute-sanitizer", "--report-api-errors", "no", "--error-exitcode", "9")
    return check_tests("backend_tests", "*cuda_bf16", session, sanitizer)


def check_lenet(precision: str, session: Session) -> str:
    train, test = (str(session.args.fashion / f"{name}.h5") for name in ("train", "test"))
    options = [*LENET, *session.on_gpu(precision, heavy=True), "--data", train, "--val", test, "--val-every", "0"]
    first, second = (session.train(list, *options, "--iters", "3000", "--batch", "64")[0] for _ in range(2))
    accuracy, model = summary(first)["validation"]["accuracy"], first / "model.caffemodel"
    if accuracy < LEAST_ACCURACY:
        raise BenchError(f"the accuracy is {accuracy:.4f}, under {LEAST_ACCURACY}")
    if model.read_bytes() != (second / model.name).read_bytes():
        raise BenchError("a rerun gave other weights")
    scores = session.run(WINDLASS, "test", *LENET, "--device", "cpu", "--data", test, "--weights", str(model))
    on_cpu = float(re.findall(r"accuracy: ([\d.]+)", scores)[0])
    if abs(on_cpu - accuracy) > 0.005:
        raise BenchError(f"the accuracy is {accuracy:.4f}, but {on_cpu:.4f} on the CPU")
    return f"accuracy {accuracy:.4f}, {on_cpu:.4f} on the CPU; a rerun is identical"


def check_layout(launcher: Callable[[list[str]], list[str]], options: list[str], says: str, session: Session) -> str:
    steps = [*LENET, "--iters", "10", "--global-batch", "7", "--lr", "0.005"]
    expected = summary(session.train(list, *steps, "--device", "cpu")[0])["validation"]["loss"]
    run, output = session.train(launcher, *steps, *session.on_gpu("fp32"), *options)
    loss = summary(run)["validation"]["loss"]
    if says not in output or "device: cuda" not in output:
        raise BenchError(f"the run did not say '{says}' on a GPU")
    if not math.isclose(loss, expected, rel_tol=1e-3):
        raise BenchError(f"the held-out loss is {loss}, but {expected} on one CPU rank")
    return f"held-out loss {loss:.6f}, {expected:.6f} on one CPU rank"


def check_killed_rank(session: Session) -> str:
    pid, out = session.scratch / "pid", session.scratch / "run"
    endless = [WINDLASS, "train", *LENET, *session.on_gpu("tf32"), "--iters", "100000000", "--global-batch", "2"]
    note_pid = ("sh", "-c", 'echo $$ >"$0" && exec "$@"', str(pid))
    job = session.start(as_two_hosts([*endless, "--val-every", "0", "--timeout", "20", "--out", str(out)], note_pid))
    while not re.search(r"^step \d", session.log.read_text(), re.MULTILINE):
        if job.poll() is not None or time.monotonic() > session.deadline:
            raise BenchError(f"no step was taken, and the status is {session.finish(job)}")
        time.sleep(0.1)
    os.kill(int(pid.read_text()), signal.SIGKILL)
    status = session.finish(job, 40)
    if status == 0:
        raise BenchError("the job reported success")
    return f"the job ended with status {status}"


def require_progress(losses: list[float]) -> None:
    if not (all(map(math.isfinite, losses)) and losses[-1] < losses[0]):
        raise BenchError(f"the loss went from {losses[0]} to {losses[-1]}")


def time_windlass(workload: workloads.Workload, session: Session) -> float:
    images, labels, data = (session.scratch / name for name in ("images-idx4-ubyte", "labels-idx1-ubyte", "lmdb"))
    workload.write_idx(images, labels)
    session.run(WINDLASS, "convert", str(images), "--labels", str(labels), "--out", str(data))
    options = ["--solver", str(workloads.SOLVER), "--net", str(workload.net), "--data", str(data)]
    options += ["--batch", str(workload.batch), *session.on_gpu(session.args.precision, heavy=True)]
    rate = 0.0
    for _ in range(2):  # the first run sizes the second
        steps = max(workloads.FEWEST_STEPS, round(rate * session.args.seconds / workload.batch))
        run, _ = session.train(list, *options, "--iters", str(steps))
        rate = summary(run)["steady_samples_per_second"]
    require_progress([json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()])
    return rate


def time_pytorch(workload: workloads.Workload, mode: str, session: Session) -> float:
    args = session.args
    if args.rehearse and mode != "eager-nhwc":
        raise SkipError("it needs a GPU")
    options = ["--net", str(workload.net), "--shape", "x".join(map(str, workload.shape)), f"--batch={workload.batch}"]
    options += [f"--mode={mode}", f"--seconds={args.seconds}", f"--device={'cpu' if args.rehearse else 'cuda'}"]
    options += ["--bf16"] if args.precision == "bf16" else []
    output = session.run(sys.executable, str(ROOT / "bench/torch_baseline.py"), *options)
    report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    require_progress(report["losses"])
    return float(report["samples_per_second"])


def checks() -> dict[str, Callable[[Session], str]]:
    return {
        **{f"ops-{each}": partial(check_tests, "backend_tests", f"*cuda_{each}") for each in PRECISIONS},
        "resident-training": partial(check_tests, "cuda_tests", "*cuda*"),
        "equivalences": partial(check_tests, "program_tests", "*cuda"),
        **{f"lenet-{each}": partial(check_lenet, each) for each in PRECISIONS},
        "server-and-workers": partial(check_layout, partial(on_ranks, 3), ["--servers", "1"], "1 server and 2 workers"),
        "nccl-one-rank": partial(check_layout, list, ["--sync", "allreduce"], "with NCCL"),
        "nccl-two-ranks": partial(check_layout, as_two_hosts, [], "with NCCL"),
        "nccl-killed-rank": check_killed_rank,
        "compute-sanitizer": check_memory_accesses,
    }


def timings(chosen: list[workloads.Workload]) -> Mapping[str, Callable[[Session], str]]:
    """torch.compile comes last, since it takes longest and may find no time left."""
    ours: dict[str, float] = {}

    def windlass(workload: workloads.Workload, session: Session) -> str:
        ours[workload.name] = time_windlass(workload, session)
        return f"{ours[workload.name]:,.0f} samples/s"

    def pytorch(workload: workloads.Workload, mode: str, session: Session) -> str:
        rate = time_pytorch(workload, mode, session)
        ratio = f"; Windlass is {ours[workload.name] / rate:.2f} times that" if workload.name in ours else ""
        return f"{rate:,.0f} samples/s{ratio}"

    modes = ["eager-nhwc", "graph-nhwc", "compile-nhwc"]
    return {f"time-{each.name}": partial(windlass, each) for each in chosen} | {
        f"time-{each.name}-torch-{mode}": partial(pytorch, each, mode) for mode in modes for each in chosen
    }


def judge(session: Session, name: str, work: Callable[[Session], str]) -> Verdict:
    start, log = time.monotonic(), session.scratch / f"{name}.log"
    log.touch()
    try:
        status, finding = "ok", work(replace(session, log=log, scratch=Path(tempfile.mkdtemp(dir=session.scratch))))
    except SkipError as reason:
        status, finding = "skipped", str(reason)
    except Exception as error:  # the next check must still get its turn
        status, finding = "FAILED", f"{type(error).__name__}: {error}"
    verdict = Verdict(name, status, round(time.monotonic() - start, 1), finding)
    print(f"{status:8}{name} ({verdict.seconds} s): {finding}", flush=True)
    with session.log.open("a") as everything:
        everything.write(f"==== {name}: {status}\n{log.read_text(errors='replace')[-200_000:]}\n")
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads.add_options(parser)
    parser.add_argument("--fashion", type=Path, default=Path(".gpu/fashion"), help="has train.h5 and test.h5")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the names of what to run")
    parser.add_argument("--precision", choices=PRECISIONS[1:], default="tf32", help="of the timings")
    parser.add_argument("--seconds", type=float, default=2, help="the timed part of one run")
    parser.add_argument("--limit", type=float, default=460, help="seconds for everything")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT", "runs/gpu"), help="for gpu.json and gpu.log")
    parser.add_argument("--rehearse", action="store_true", help="on the simulated GPU and the CPU")
    args = parser.parse_args()
    args.fashion = args.fashion.resolve()
    stages = [
        (checks(), SHARE_FOR_CHECKS, len(os.sched_getaffinity(0))),
        (timings(workloads.chosen(parser, args)), 1, 1),
    ]
    if args.rehearse:
        os.environ["WINDLASS_CUDA_MODULE"] = str(ROOT / "build/lib/libwindlass_simulated_module.so")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    args.out.mkdir(parents=True, exist_ok=True)
    log = args.out / "gpu.log"
    log.write_text("" if args.rehearse else subprocess.getoutput("nvidia-smi") + "\n")

    start = time.monotonic()
    verdicts: list[Verdict] = []
    with tempfile.TemporaryDirectory(prefix="windlass-gpu-") as scratch:
        for stage, share, width in stages:
            names = list(filter(args.only.search, stage))
            session = Session(args, start + share * args.limit, log, Path(scratch))
            with ThreadPoolExecutor(width) as pool:
                verdicts += pool.map(partial(judge, session), names, map(stage.__getitem__, names))
            (args.out / "gpu.json").write_text(json.dumps(list(map(asdict, verdicts)), indent=2) + "\n")
    failed = [verdict.name for verdict in verdicts if verdict.status == "FAILED"]
    if failed or all(verdict.status == "skipped" for verdict in verdicts):
        sys.exit(f"Failed: {', '.join(failed)}. See {log}" if failed else "Nothing ran")


if __name__ == "__main__":
    main()
