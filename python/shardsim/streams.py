"""Redirects a standard stream for native code too."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def redirected(descriptor: int, target: int) -> Iterator[int]:
    """Sends what is written to `descriptor` to `target`. Gives a descriptor for where it went before."""
    sys.stdout.flush()
    before = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield before
    finally:
        sys.stdout.flush()
        os.dup2(before, descriptor)
        os.close(before)
