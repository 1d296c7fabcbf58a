import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import shardsim

Python = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture
def python(tmp_path: Path) -> Python:
    """Runs this interpreter, with this shardsim, in an empty folder; under `mpirun` if `processes` is given."""
    environment = os.environ | {
        "PYTHONPATH": str(Path(shardsim.__file__).parent.parent),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }

    def run(*arguments: object, processes: int = 0) -> subprocess.CompletedProcess[str]:
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(processes)] if processes else []
        command = [*launcher, sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=280)

    return run
