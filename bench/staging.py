"""Times the staging of one large object from a real Swift, beside the swift client and rclone. Needs root.

Every tool logs in to Keystone, fetches the object to the same disk, and must deliver the right bytes.
"""

import argparse
import hashlib
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONTROL = ROOT / "tests/servers/control"
ACCOUNT = {
    "OS_AUTH_URL": "http://127.0.0.1:5000/v3",
    "OS_USERNAME": "admin",
    "OS_PASSWORD": "keystone-secret",
    "OS_PROJECT_NAME": "admin",
    "OS_USER_DOMAIN_NAME": "Default",
    "OS_PROJECT_DOMAIN_NAME": "Default",
}


def run_beside(servers: Path, command: list[str], scratch: Path) -> tuple[float, float]:
    """Runs a command in the servers' network. Returns its seconds, and its peak memory in MB."""
    enter = ["nsenter", "--target", (servers / "pid").read_text().strip(), "--net", "--mount"]
    environment = ACCOUNT | {
        "PATH": os.environ["PATH"],
        "WINDLASS_CACHE": str(scratch / "copy"),
        "PYTHONPYCACHEPREFIX": str(servers / "bytecode"),
    }
    start = time.perf_counter()
    process = subprocess.Popen(enter + command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()


def compare(servers: Path, scratch: Path, megabytes: int, rounds: int) -> None:
    name = f"object-{megabytes}"
    with (scratch / name).open("wb") as stream:
        block = random.Random(1).randbytes(1_000_000)  # the same each time, so that a store keeps it
        for index in range(megabytes):
            stream.write(index.to_bytes(8) + block[8:])
    expected = digest_of(scratch / name)
    upload = ["/usr/bin/swift", "upload", "--skip-identical", "--object-name", name, "bench", str(scratch / name)]
    run_beside(servers, upload, scratch)
    (scratch / name).unlink()

    copy = scratch / "copy"
    rclone = Path(subprocess.check_output([ROOT / "bench/install", "rclone"], text=True).strip(), "bin/rclone")
    tools = {
        "windlass": [str(ROOT / "build/bin/bench_fetch"), f"swift://bench/{name}"],
        "swift": ["/usr/bin/swift", "download", "--output", str(copy / name), "bench", name],
        "rclone": [str(rclone), "--config=", "--swift-env-auth", "copyto", f":swift:bench/{name}", str(copy / name)],
    }
    results: dict[str, list[tuple[float, float]]] = {tool: [] for tool in tools}
    for turn in range(rounds):
        for tool, command in tools.items():
            copy.mkdir()
            results[tool].append(run_beside(servers, command, scratch))
            if turn == 0 and digest_of(next(copy.rglob(name))) != expected:
                raise SystemExit(f"{tool} delivered the wrong bytes")
            shutil.rmtree(copy)

    ours = statistics.median(seconds for seconds, _ in results["windlass"])
    for tool, runs in results.items():
        median = statistics.median(seconds for seconds, _ in runs)
        memory = max(peak for _, peak in runs)
        print(f"{megabytes} MB  {tool:<9} {median:6.2f} s  {median / ours:5.2f}x  {memory:5.0f} MB of memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--servers", type=Path, help="the folder of stores that tests/servers/control has started")
    options = parser.parse_args()
    subprocess.run([ROOT / "run", "build", "bench_fetch"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        servers = options.servers or Path(scratch, "servers")
        try:
            if not options.servers:
                subprocess.run([CONTROL, "start", "stores", servers], check=True)
            for megabytes in options.megabytes:
                compare(servers.resolve(), Path(scratch), megabytes, options.rounds)
        finally:
            if not options.servers:
                subprocess.run([CONTROL, "stop", "stores", servers], check=True)


if __name__ == "__main__":
    main()
