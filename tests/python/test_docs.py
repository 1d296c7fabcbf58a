"""The manual's examples run, its links lead somewhere, and its op table is current."""

import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import shardsim

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = Path(shardsim.__file__).parent / "shardsim"


def blocks(language, holding):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
        if re.search(holding, text, re.M)
    ]


def run(*arguments, cwd=ROOT):
    return subprocess.run([COMMAND, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize("text", blocks("yaml", r"^program:"))
def test_scenario_passes(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    result = run("run", tmp_path / "example.yaml")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("text", blocks("yaml", r"^(call|op):"))
def test_rule_file_is_checked(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    result = run("check", tmp_path / "example.yaml")
    assert result.returncode in (0, 1), result.stderr
    assert "holds" in result.stdout


@pytest.mark.parametrize("text", blocks("console", r"^\$ (build/)?shardsim"))
def test_session_prints_what_is_shown(text, monkeypatch):
    command, *shown = text.splitlines()
    if "shardsim verify" in command and importlib.util.find_spec("torch") is None:
        pytest.skip("this example needs PyTorch")
    monkeypatch.setenv("SHARDSIM_PYTHON", sys.executable)
    printed = run(*shlex.split(command)[2:]).stdout
    for line in shown:
        assert line.strip().removesuffix("...") in printed


@pytest.mark.parametrize("text", blocks("python", r"^import shardsim"))
def test_python_example_runs(text, python, tmp_path):
    if re.search(r"^import .*torch", text, re.M) and importlib.util.find_spec("torch") is None:
        pytest.skip("this example needs PyTorch")
    calls = "".join(f"{name}()\n" for name in re.findall(r"^def (test_\w+)", text, re.M))
    (tmp_path / "example.py").write_text(text + calls)
    done = python("example.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target


def test_op_table_is_current():
    assert run("ops", "--markdown").stdout == (ROOT / "docs/ops.md").read_text()
