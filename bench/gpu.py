"""Does all that a GPU host is needed for, without fetching anything: see docs/gpu.md.

Run it from the checkout's root, with a Python that has PyTorch and with mpirun on PATH. Each part ends within seven
minutes, and all within 25. A job that fails does not stop the others.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import workloads
from gpu_checks import checks
from gpu_session import ROOT, Job, MissError, Session, SkipError
from gpu_timings import Contest, Targets, timings

SECONDS = {"checks": 400, "small": 400, "resnet50": 400, "unseen": 240}  # for each part
SMALL = ["mlp", "lenet", "cifar10_quick", "resnet20"]
UNSEEN = ["unseen/resnet18", "unseen/fire"]
MODES = ["eager-nhwc", "graph-nhwc", "compile-nhwc"]
ONE_HOST = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_DEBUG": "WARN",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_osc": "sm,rdma",
    "OMP_WAIT_POLICY": "passive",
}


@dataclass(frozen=True)
class Verdict:
    name: str
    status: str
    seconds: float
    finding: str


def jobs_of(part: str, parser: argparse.ArgumentParser, rehearse: bool) -> dict[str, Job]:
    def nets(*arguments: str) -> list[workloads.Workload]:
        chosen = workloads.chosen(parser, parser.parse_args(arguments))
        if not rehearse:
            return chosen
        return [replace(net, shape=tuple(min(extent, 48) for extent in net.shape), batch=4) for net in chosen]

    if part == "checks":
        return checks()
    if part == "small":  # with so few channels, PyTorch may be faster without channels-last
        modes = ["eager", "graph", *MODES]
        return timings([Contest(net, "tf32", modes, Targets(4, 2)) for net in nets(*SMALL)])
    if part == "resnet50":
        (net,) = nets(f"--net={workloads.NETS / 'resnet50.prototxt'}", "--shape=3x224x224", "--batch=256")
        return timings([Contest(net, "bf16", MODES, Targets(2, 1.3), streams=True)])
    return timings([Contest(net, "bf16", MODES, Targets(fastest=1.2)) for net in nets(*UNSEEN, "--batch=128")])


def judge(name: str, job: Job, part: Session, seconds: float) -> tuple[Verdict, str]:
    """Also returns the end of the job's log."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="windlass-gpu-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch) / "log"
        log.touch()
        session = replace(part, deadline=min(part.deadline, start + seconds), log=log, scratch=Path(scratch))
        try:
            status, finding = "ok", job(session)
        except SkipError as reason:
            status, finding = "skipped", str(reason)
        except MissError as miss:
            status, finding = "missed", str(miss)
        except Exception as error:  # the next job must still get its turn
            status, finding = "FAILED", f"{type(error).__name__}: {error}"
        verdict = Verdict(name, status, round(time.monotonic() - start, 1), finding)
        return verdict, log.read_text(errors="replace")[-200_000:]


def run_part(part: str, jobs: dict[str, Job], args: argparse.Namespace) -> list[Verdict]:
    """The results are written as they come, so that a host that is taken away costs only the rest."""
    limit = args.limit or SECONDS.get(part, max(SECONDS.values()))
    # Timings take turns, and one that hangs must leave time for the others.
    width, seconds = (len(os.sched_getaffinity(0)), limit) if part == "checks" else (1, 0.6 * limit)
    session = Session(args, time.monotonic() + limit, args.out / f"{part}.log", args.out)
    verdicts: list[Verdict] = []
    with session.log.open("w", buffering=1) as log, ThreadPoolExecutor(width) as pool:
        print("A rehearsal, without a GPU" if args.rehearse else subprocess.getoutput("nvidia-smi"), file=log)
        chosen = filter(args.only.search, jobs)
        for done in as_completed([pool.submit(judge, name, jobs[name], session, seconds) for name in chosen]):
            verdict, output = done.result()
            print(f"{verdict.status:8}{verdict.name} ({verdict.seconds} s): {verdict.finding}", flush=True)
            print(f"==== {verdict.name}: {verdict.status}\n{output}", file=log)
            verdicts.append(verdict)
            report = {"rehearsal": args.rehearse, "verdicts": list(map(asdict, verdicts))}
            (args.out / f"{part}.json").write_text(json.dumps(report, indent=2) + "\n")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=SECONDS, action="append", help="default: all, unless workloads are named")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the names of the jobs to run")
    parser.add_argument("--fashion", type=Path, default=Path(".gpu/fashion"), help="has train.h5 and test.h5")
    parser.add_argument("--seconds", type=float, default=2, help="the timed part of one run")
    parser.add_argument("--limit", type=float, help="seconds for each part")
    parser.add_argument(
        "--out", type=Path, default=os.environ.get("OUT", "runs/gpu"), help="for PART.json and PART.log"
    )
    parser.add_argument("--rehearse", action="store_true", help="on the simulated GPU and the CPU")
    parser.add_argument("--precision", choices=["tf32", "bf16"], default="tf32", help="of the workloads named")
    workloads.add_options(parser)
    args = parser.parse_args()
    args.fashion = args.fashion.resolve()
    named = workloads.chosen(parser, args) if args.workloads or args.net else []
    parts = {part: jobs_of(part, parser, args.rehearse) for part in args.part or ([] if named else SECONDS)}
    if named:
        parts["named"] = timings([Contest(workload, args.precision, MODES) for workload in named])
    os.environ.update(ONE_HOST | os.environ)
    if args.rehearse:
        os.environ.setdefault("WINDLASS_CUDA_MODULE", str(ROOT / "build/lib/libwindlass_simulated_module.so"))
    args.out.mkdir(parents=True, exist_ok=True)

    verdicts = [verdict for part, jobs in parts.items() for verdict in run_part(part, jobs, args)]
    failed = [verdict.name for verdict in verdicts if verdict.status == "FAILED"]
    if failed or all(verdict.status == "skipped" for verdict in verdicts):
        sys.exit(f"Failed: {', '.join(failed)}. See {args.out}" if failed else "Nothing ran")


if __name__ == "__main__":
    main()
