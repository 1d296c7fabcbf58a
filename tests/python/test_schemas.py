"""The schemas for editors accept what the reader does, and still find mistakes."""

import json
from pathlib import Path

import pytest

import shardsim

jsonschema = pytest.importorskip("jsonschema")
DOCS = Path(__file__).resolve().parents[2] / "docs"
SCENARIO = {"mesh": 2, "tensors": {"x": {"shape": [2]}}, "program": "y = neg(x)"}
RULE_FILE = {"mesh": 2, "tensors": {"x": {"shape": [2]}}, "call": "neg(x)", "rules": "S(0) -> S(0)"}
OWN_OP = {"schema": "my::f(Tensor a) -> Tensor", "body": "return neg(a)", "rules": None}


def fits(document, kind="scenario"):
    scenario = (DOCS / "scenario.schema.json").read_text()
    if kind == "scenario":
        return jsonschema.Draft7Validator(json.loads(scenario)).is_valid(document)
    schema = json.loads((DOCS / "rule-file.schema.json").read_text().replace("scenario.schema.json#", "#/scenario"))
    schema["scenario"] = json.loads(scenario.replace('"#/', '"#/scenario/'))
    return jsonschema.Draft7Validator(schema).is_valid(document)


def nulls(*keys):
    return dict.fromkeys(keys)


@pytest.mark.parametrize(
    "change",
    [
        {"faults": {"kind": "Crash", "rank": "1", "line": 1}, "expect": {"failure": "CRASH"}},
        {"ops": OWN_OP},
        {"program": {"if rank >= 0": "y = neg(x)"}},
        {"mesh": {"dp": {"size": "2", "latency": None, "bandwidth": "1e9"}}, "description": ["any", "thing"]},
        nulls("name", "description", "ops", "rules", "faults", "expect", "meta"),
        {"tensors": None, "program": "y = ones([2])"},
        {
            "tensors": {
                "x": {"shape": [2], "range": ["0", 1]} | nulls("dtype", "placements", "mesh", "values", "locals")
            }
        },
        {"expect": nulls("tensors", "max_traffic", "failure")},
        {"expect": {"tensors": {"y": nulls("shape", "dtype", "placements", "values", "locals")}}},
        {"expect": {"failure": {"kind": "wrong_result"} | nulls("line", "ranks")}},
    ],
)
def test_a_scenario_that_reads_fits(change):
    assert shardsim.run(SCENARIO | change)[0].status != "invalid"
    assert fits(SCENARIO | change)


@pytest.mark.parametrize(
    "change",
    [
        {"mesh": 0},
        {"mseh": 2},
        {"faults": {"kind": "burn", "rank": 0, "line": 1}},
        {"faults": [{"kind": "crash", "rank": "first", "line": 1}]},
        {"tensors": {"x": {"shape": [2], "values": [1, 2], "range": [0, 1]}}},
    ],
)
def test_a_mistake_does_not_fit(change):
    assert shardsim.run(SCENARIO | change)[0].status == "invalid"
    assert not fits(SCENARIO | change)


def test_rule_files():
    rule_file = RULE_FILE | nulls("op", "unsound", "mesh") | {"ops": OWN_OP}
    assert shardsim.check(rule_file)
    assert fits(rule_file, "rule file")
    assert not fits(rule_file | {"op": "aten.neg.default"}, "rule file")
