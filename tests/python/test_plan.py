"""`shardsim.plan`, and the files that `shardsim plan` writes."""

import json
import subprocess
from pathlib import Path

import pytest

import shardsim

COMMAND = Path(shardsim.__file__).parent / "shardsim"
STEP = {
    "name": "step",
    "mesh": {"dp": 2, "tp": 2},
    "meta": "kept",
    "tensors": {"x": {"shape": [16, 8], "placements": "S(0), R"}, "w": {"shape": [8, 8], "placements": "any"}},
    "program": ["h = relu(mm(x, w))", "sub_(w, mm(t(x), h), alpha=0.5)"],
}


def command(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def test_a_plan_runs_and_costs_what_it_says():
    plan = shardsim.plan(STEP, mesh=[4, 2])[0]
    assert plan
    assert plan.data["status"] == "planned"
    assert list(plan.placements["w"]) == plan.scenario["tensors"]["w"]["placements"]
    assert plan.scenario["mesh"] == {"dp": 4, "tp": 2}
    assert plan.scenario["meta"] == "kept"
    assert shardsim.run(plan)[0].traffic == plan.traffic == plan.lower_bound
    assert shardsim.explain(plan)[0].data["peak_memory"] == plan.peak_memory
    assert "only 'shardsim plan'" in shardsim.run(STEP)[0].reason


def test_a_ceiling_on_traffic_binds_only_the_plans_that_it_was_written_for():
    capped = STEP | {"expect": {"max_traffic": shardsim.plan(STEP)[0].traffic}}
    assert shardsim.plan(capped)[0].scenario["expect"] == capped["expect"]
    larger = shardsim.plan(capped, mesh=[4, 2])[0]
    assert larger.traffic > capped["expect"]["max_traffic"]
    shardsim.run(larger).require()


def test_a_limit_that_nothing_meets_names_one_that_is_met():
    none = shardsim.plan(STEP, fit=16)[0]
    assert not none
    assert none.data["status"] == "infeasible"
    assert not none.scenario
    assert f"{none.peak_memory} bytes" in none.reason
    assert shardsim.plan(STEP, fit=none.peak_memory)


@pytest.mark.parametrize("extension", ["yaml", "json", "jsonl"])
def test_the_command_writes_scenarios(extension, tmp_path):
    source, out = tmp_path / "steps.jsonl", tmp_path / f"planned.{extension}"
    source.write_text(f"{json.dumps(STEP)}\n{json.dumps(STEP | {'name': 'other'})}\n")
    several = command("plan", source, "--out", out)
    if extension == "json":
        assert several.returncode == 2
        assert "holds one scenario" in several.stderr
        assert command("plan", source, "--out", out, "--filter", "other").returncode == 0
    ran = command("run", out, "--json")
    assert [json.loads(row)["status"] for row in ran.stdout.splitlines()] == ["pass"] * (
        1 if extension == "json" else 2
    )


def test_the_exit_status_says_what_went_wrong(tmp_path):
    source = tmp_path / "step.json"
    source.write_text(json.dumps(STEP))
    assert command("plan", source, "--fit", "16").returncode == 1
    for flags in (["--out", source], ["--out", tmp_path / "plan.txt"], ["--flops", "fast"]):
        assert command("plan", source, *flags).returncode == 2
    assert json.loads(source.read_text()) == STEP


def test_an_export_gets_placements_as_pytorch_has_them():
    torch = pytest.importorskip("torch")
    from torch.distributed.tensor import Shard

    from shardsim.torch import export

    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32, bias=False) for _ in range(3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step(x):
        model(x).square().sum().backward()
        optimizer.step()

    exported = export(step, torch.randn(4, 32), 4, {"*": "any"})
    plan = shardsim.plan(exported, fit=shardsim.plan(exported, fit=1)[0].peak_memory)[0]
    assert isinstance(plan.placements["1.weight"][0], Shard)
    assert ".weight" in str(plan)
    assert "[Shard(" in str(plan)
    shardsim.run(plan).require()
