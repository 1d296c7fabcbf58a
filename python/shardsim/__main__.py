"""The `shardsim` command: `audit` runs here, and every other command in the native program."""

import os
import sys
from pathlib import Path


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["audit"]:
        from .audit_command import audit_command

        return audit_command(arguments[1:])
    if arguments in (["--help"], ["-h"]):
        print("To check PyTorch's own rules, see `shardsim audit --help`.\n", flush=True)
    os.execv(Path(__file__).with_name("shardsim"), ["shardsim", *arguments])


if __name__ == "__main__":
    sys.exit(main())
