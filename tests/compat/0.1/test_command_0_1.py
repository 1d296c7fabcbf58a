"""The command's flags, exit status, stored files and JSON keys."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import shardsim

HERE = Path(__file__).parent
KEYS = json.loads((HERE / "json-keys.json").read_text())


def command(line):
    program = Path(shardsim.__file__).parent / "shardsim"
    return subprocess.run([program, *line.split()], cwd=HERE, capture_output=True, text=True)


def keys_of(value, prefix=""):
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in {prefix + name} | keys_of(item, f"{prefix}{name}.")}
    return {key for item in value for key in keys_of(item, prefix)} if isinstance(value, list) else set()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run scenario.yaml --seed 1 --timeout 20 --threads 1 --planner stepwise --drift --memory-limit 1GiB", 0),
        ("run scenario.yaml --schedules 2", 0),
        ("run scenario.yaml --filter stalled --mesh 5 --strict --schedule-seed 3", 0),
        ("run seeded.yaml --seed 7", 0),
        ("run seeded.yaml --seed 8", 1),
        ("run failing.yaml", 1),
        ("run failing.yaml --baseline run-baseline.json", 0),
        ("run absent.yaml", 2),
        ("check rules.yaml", 0),
        ("check failing-rules.yaml", 1),
        ("check failing-rules.yaml --baseline check-baseline.json", 0),
        ("check --all --filter aten.relu_", 0),
        ("discover --op aten.neg.default", 0),
        ("explain scenario.yaml --filter stalled --mesh 8 --strict --planner direct", 0),
        ("ops --markdown", 0),
        ("--version", 0),
    ],
)
def test_exit_status(line, status):
    done = command(line)
    assert done.returncode == status, done.stdout + done.stderr


@pytest.mark.parametrize("line", KEYS)
def test_json_keys(line):
    rows = [json.loads(row) for row in command(f"{line} --json").stdout.splitlines()]
    assert set(KEYS[line]) <= keys_of(rows)


def test_written_files(tmp_path):
    command(f"run failing.yaml --junit {tmp_path}/r.xml --html {tmp_path}/r.html --write-baseline {tmp_path}/b.json")
    assert ElementTree.parse(tmp_path / "r.xml").find(".//testcase/failure") is not None
    assert "a wrong rule" in (tmp_path / "r.html").read_text()
    assert json.loads((tmp_path / "b.json").read_text()) == json.loads((HERE / "run-baseline.json").read_text())
    command(f"check failing-rules.yaml --emit {tmp_path}/wrong.yaml")
    assert command(f"run {tmp_path}/wrong.yaml").returncode == 1
    assert command(f"fuzz --seconds 0.1 --op relu --planner direct --out {tmp_path}/fuzz").returncode == 0
