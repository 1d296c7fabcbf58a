"""Times `shardsim verify` beside torchrun over gloo, which checks nothing: verify.py SCRIPT RANKS [RANKS...].

Run it with a Python that has PyTorch and shardsim. Memory is the largest sum of all processes' proportional shares.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def shared_memory(pid: int) -> int:
    """Of a process and its descendants, in KiB."""
    with contextlib.suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(shared_memory(int(child)) for child in children)
    return 0


def measure(command: list[str], samples_memory: bool) -> tuple[float, float, float]:
    """Seconds, CPU seconds and GiB."""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    started, used, most = time.monotonic(), sum(os.times()[2:4]), 0
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        while samples_memory and process.poll() is None:
            sampled = time.monotonic()
            most = max(most, shared_memory(process.pid))
            time.sleep(max(0.2, 4 * (time.monotonic() - sampled)))
        if process.wait() != 0:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
    return time.monotonic() - started, sum(os.times()[2:4]) - used, most / 2**20


def torchrun(ranks: int) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [sys.executable, "-m", "torch.distributed.run", *flags]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("ranks", type=int, nargs="+")
    parser.add_argument("--alone", action="store_true", help="leave torchrun out")
    parser.add_argument("--memory", action="store_true", help="sample memory, in one more run")
    options = parser.parse_args()
    for ranks in options.ranks:
        flags = ["--steps", "0", "--reference-ranks", "1", "-n", str(ranks)]
        verify = [sys.executable, "-m", "shardsim", "verify", *flags, options.script]
        seconds, cpu, _ = measure(verify, False)
        line = f"{ranks} ranks: verify {seconds:.1f} s ({cpu:.1f} s of CPU)"
        if options.memory:
            line += f", {measure(verify, True)[2]:.2f} GiB"
        if not options.alone:
            theirs, cpu, _ = measure([*torchrun(ranks), options.script], False)
            line += f"; torchrun {theirs:.1f} s ({cpu:.1f} s of CPU), {theirs / seconds:.2f} times as long"
        print(line, flush=True)


if __name__ == "__main__":
    main()
