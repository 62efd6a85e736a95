"""The jobs of gpu.py that ask whether results are right. They run side by side."""

import math
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from contenders import BenchError
from gpu_session import CPU, ROOT, WINDLASS, Job, Launcher, Run, Session, SkipError

LENET = ["--solver", "data/lenet_solver.prototxt", "--threads", "1"]
GENTLY = ["--global-batch", "7", "--lr", "0.005", "--val-every", "0"]
SHORT = [*LENET, *GENTLY, "--iters", "10"]
PRECISIONS = ["fp32", "tf32", "bf16"]
LEAST_ACCURACY = 0.87
SHARDS = 2  # of the op suite, which spends most of its time while cuDNN compiles engines


def on_ranks(count: int, command: list[str]) -> list[str]:
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(count), *command]


def as_two_hosts(command: list[str], second: tuple[str, ...] = ()) -> list[str]:
    """NCCL takes two ranks on one GPU only if they seem to be on different hosts. They then talk over loopback."""
    first_rank, second_rank = (["env", f"NCCL_HOSTID={name}"] for name in ("first", "second"))
    return on_ranks(1, [*first_rank, *command, ":", "-n", "1", *second_rank, *second, *command])


def check_tests(program: str, pattern: str, session: Session, wrapper: tuple[str, ...] = ()) -> str:
    output = session.run(*wrapper, str(ROOT / "build/bin" / program), f"--gtest_filter={pattern}")
    passed = re.search(r"PASSED +\] ([1-9]\d*)", output)
    if not passed or "SKIPPED" in output:
        raise BenchError("tests were skipped, or none ran")
    return f"{passed[1]} tests"


def check_sanitized(tool: str, program: str, pattern: str, session: Session, wrapper: tuple[str, ...] = ()) -> str:
    if session.args.rehearse or not shutil.which("compute-sanitizer"):
        raise SkipError("it needs a GPU and compute-sanitizer")
    # The libraries probe with calls that may fail, and the module checks the status of its own.
    sanitizer = ("compute-sanitizer", "--tool", tool, "--report-api-errors", "no", "--error-exitcode", "9")
    ours_only = () if tool == "memcheck" else ("--kernel-name", "kns=windlass")
    return check_tests(program, pattern, session, (*wrapper, *sanitizer, "--launch-timeout", "120", *ours_only))


def check_lenet(precision: str, session: Session) -> str:
    train, test = (str(session.args.fashion / f"{name}.h5") for name in ("train", "test"))
    options = [*LENET, *session.on_gpu(precision, heavy=True), "--data", train, "--val", test, "--val-every", "0"]
    first, second = (session.train(*options, "--iters", "3000", "--batch", "64") for _ in range(2))
    accuracy = first.summary["validation"]["accuracy"]
    if accuracy < LEAST_ACCURACY:
        raise BenchError(f"the accuracy is {accuracy:.4f}, under {LEAST_ACCURACY}")
    if first.model.read_bytes() != second.model.read_bytes():
        raise BenchError("a rerun gave other weights")
    scores = session.run(WINDLASS, "test", *LENET, *CPU, "--data", test, "--weights", str(first.model))
    on_cpu = float(re.findall(r"accuracy: ([\d.]+)", scores)[0])
    if abs(on_cpu - accuracy) > 0.005:
        raise BenchError(f"the accuracy is {accuracy:.4f}, but {on_cpu:.4f} on the CPU")
    return f"accuracy {accuracy:.4f}, {on_cpu:.4f} on the CPU; a rerun is identical"


def agreement(run: Run, reference: Run) -> str:
    finding = f"held-out loss {run.held_out_loss:.6f}, {reference.held_out_loss:.6f} on the CPU"
    if not math.isclose(run.held_out_loss, reference.held_out_loss, rel_tol=1e-4):
        raise BenchError(finding)
    return finding


def check_checkpoints(session: Session) -> str:
    """A fixed rate, so that extending a run gives the steps of a longer one."""
    options = ["--solver", "bench/nets/solver.prototxt", "--net", "data/lenet.prototxt", "--threads", "1", *GENTLY]
    options += ["--val", "data/fashion-mnist/test.h5"]

    def in_legs(*devices: list[str]) -> Run:
        folder = Path(tempfile.mkdtemp(dir=session.scratch))
        for leg, device in enumerate(devices, 1):
            steps = 6 * leg // len(devices)
            run = session.train(*options, *device, "--iters", str(steps), out=folder)
            run.require_saying(f"device: {device[1]}", *(["resuming"] if leg > 1 else []))
        return run

    gpu = session.on_gpu("fp32")
    if in_legs(gpu, gpu).model.read_bytes() != in_legs(gpu).model.read_bytes():
        raise BenchError("a run that was continued on the GPU differs from one that went straight through")
    return f"from the GPU to the CPU and back: {agreement(in_legs(gpu, CPU, gpu), in_legs(CPU))}"


def check_layout(launcher: Launcher, options: list[str], says: str, session: Session) -> str:
    run = session.train(*SHORT, *session.on_gpu("fp32"), *options, launcher=launcher)
    return agreement(run.require_saying(says, "device: cuda"), session.train(*SHORT, *CPU))


def check_stale(mode: str, session: Session) -> str:
    """One worker's result does not depend on timing. That of two does, so they need only learn about as well."""
    gpu = session.on_gpu("fp32")

    def pair(workers: int, device: list[str], *options: str) -> list[Run]:
        launcher = partial(on_ranks, workers + 1)
        runs = [
            session.train(*options, "--servers", "1", "--sync", mode, *each, launcher=launcher)
            for each in (device, CPU)
        ]
        runs[0].require_saying(f"device: {device[1]}", f"1 server and {workers} worker")
        return runs

    alone = agreement(*pair(1, gpu, *SHORT))
    together = pair(2, session.on_gpu("fp32", heavy=True), *LENET, "--val-every", "0", "--iters", "300")
    ours, on_cpu = (run.summary["validation"]["accuracy"] for run in together)
    finding = f"one worker: {alone}; two: accuracy {ours:.3f}, {on_cpu:.3f} on the CPU"
    if ours < on_cpu - 0.05:
        raise BenchError(finding)
    return finding


def check_killed_rank(session: Session) -> str:
    pid = session.scratch / "pid"
    endless = [WINDLASS, "train", *LENET, *session.on_gpu("tf32"), "--iters", "100000000", "--global-batch", "2"]
    endless += ["--val-every", "0", "--timeout", "60", "--out", str(session.scratch / "run")]
    note_pid = ("sh", "-c", 'echo $$ >"$0" && exec "$@"', str(pid))
    with session.started(as_two_hosts(endless, note_pid)) as job:
        while not re.search(r"with NCCL.*^step \d", session.log.read_text(), re.MULTILINE | re.DOTALL):
            if job.poll() is not None or time.monotonic() > session.deadline:
                raise BenchError(f"no step was taken with NCCL, and the status is {job.poll()}")
            time.sleep(0.1)
        killed = time.monotonic()
        os.kill(int(pid.read_text()), signal.SIGKILL)
        status = session.status_of(job, 80)
    if status == 0:
        raise BenchError("the job reported success")
    return f"the job ended with status {status} after {time.monotonic() - killed:.1f} s"


def checks() -> dict[str, Job]:
    """Those that matter most come first, since the last may find no time left."""
    shards = {
        f"{precision}-{shard}": (f"*cuda_{precision}", (f"GTEST_TOTAL_SHARDS={SHARDS}", f"GTEST_SHARD_INDEX={shard}"))
        for precision in PRECISIONS
        for shard in range(SHARDS)
    }

    def op_suite(prefix: str, check: Callable[..., str]) -> dict[str, Job]:
        return {
            f"{prefix}-{name}": partial(check, "backend_tests", pattern, wrapper=("env", *settings))
            for name, (pattern, settings) in shards.items()
        }

    bsp = ["--servers", "1", "--sync", "bsp"]
    return {
        **op_suite("ops", check_tests),
        **{f"lenet-{each}": partial(check_lenet, each) for each in PRECISIONS},
        "resident-training": partial(check_tests, "cuda_tests", "*/cuda*"),
        "checkpoints": check_checkpoints,
        "server-bsp": partial(check_layout, partial(on_ranks, 3), bsp, "1 server and 2 workers"),
        **{f"server-{mode}": partial(check_stale, mode) for mode in ("ssp", "asp")},
        "nccl-one-rank": partial(check_layout, list, ["--sync", "allreduce"], "one graph, with NCCL"),
        "nccl-two-ranks": partial(check_layout, as_two_hosts, [], "one graph, with NCCL"),
        "nccl-killed-rank": check_killed_rank,
        **op_suite("memcheck", partial(check_sanitized, "memcheck")),
        "equivalences": partial(check_tests, "program_tests", "*cuda"),
        "onnx-models": partial(check_tests, "onnx_program_tests", "*OnCuda*"),
        "memcheck-resident": partial(check_sanitized, "memcheck", "cuda_tests", "*/cuda_fp32"),
        **{tool: partial(check_sanitized, tool, "backend_tests", "*cuda_fp32") for tool in ("racecheck", "synccheck")},
    }
