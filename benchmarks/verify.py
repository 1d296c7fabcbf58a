"""Times `shardsim verify` beside torchrun over gloo, which checks nothing: verify.py SCRIPT RANKS [RANKS...].

Run it with a Python that has PyTorch and shardsim. Memory is the most that the machine's use rose, with page tables.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def used_memory() -> int:
    """In KiB. A sum over processes would count shared pages twice while ranks start and end."""
    sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(sizes[f"{kind}:"]) for kind in ("AnonPages", "Mapped", "PageTables"))


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and GiB."""
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    started, used = time.monotonic(), sum(os.times()[2:4])
    before = most = used_memory()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        while process.poll() is None:
            most = max(most, used_memory())
            time.sleep(0.02)
        if process.wait() != 0:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
    return time.monotonic() - started, sum(os.times()[2:4]) - used, (most - before) / 2**20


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
    options = parser.parse_args()
    for ranks in options.ranks:
        flags = ["--steps", "0", "--reference-ranks", "1", "-n", str(ranks)]
        verify = [sys.executable, "-m", "shardsim", "verify", *flags, options.script]
        seconds, cpu, memory = measure(verify)
        line = f"{ranks} ranks: verify {seconds:.1f} s ({cpu:.1f} s of CPU), {memory:.2f} GiB"
        if not options.alone:
            theirs, cpu, memory = measure([*torchrun(ranks), options.script])
            line += f"; torchrun {theirs:.1f} s ({cpu:.1f} s of CPU), {memory:.2f} GiB; ratio {seconds / theirs:.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
