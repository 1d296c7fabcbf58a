"""The `shardsim` command: `verify`, `audit` and `discover --import` run here, and the rest in the native program."""

import os
import signal
import sys
from pathlib import Path


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["verify"]:
        from .verify.command import verify_command

        return verify_command(arguments[1:])
    if arguments[:1] == ["audit"]:
        from .audit_command import audit_command

        return audit_command(arguments[1:])
    if arguments[:1] == ["discover"] and any(word.partition("=")[0] == "--import" for word in arguments):
        from .audit_command import discover_command

        return discover_command(arguments[1:])
    # Python ignores these, and the program would inherit that: `shardsim ops | head` would end in an error.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("shardsim"), ["shardsim", *arguments])


if __name__ == "__main__":
    sys.exit(main())
