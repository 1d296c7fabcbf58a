#!/usr/bin/env python3
"""Plans scenarios, and fails unless each plan meets its ceiling, passes `run` and moves what it states.

check_ceilings.py SHARDSIM SCENARIOS CEILINGS, where each line of CEILINGS has a scenario's `name` and its `ceiling`
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def by_name(lines: str) -> dict[str, dict[str, Any]]:
    return {row["name"]: row for row in map(json.loads, lines.splitlines())}


def main(shardsim: str, scenarios: str, ceilings: str) -> str | None:
    def rows(*arguments: str) -> dict[str, dict[str, Any]]:
        return by_name(subprocess.run([shardsim, *arguments, "--json"], stdout=subprocess.PIPE, text=True).stdout)

    limits = by_name(Path(ceilings).read_text())
    with tempfile.TemporaryDirectory() as folder:
        plans = rows("plan", scenarios, "--out", f"{folder}/planned.jsonl")
        runs = rows("run", f"{folder}/planned.jsonl")
    faults = [] if limits else [f"{ceilings} is empty"]
    for name, limit in limits.items():
        plan, run = plans.get(name, {}), runs.get(name, {})
        if plan.get("status") != "planned":
            faults.append(f"{name}: it is not planned: {plan}")
        elif plan["traffic"] > limit["ceiling"]:
            faults.append(f"{name}: the plan moves {plan['traffic']} bytes, and its ceiling is {limit['ceiling']}")
        elif (run.get("status"), run.get("traffic")) != ("pass", plan["traffic"]):
            faults.append(f"{name}: the plan states {plan['traffic']} bytes, and its run gives {run}")
    if not faults:
        print(f"{len(limits)} plans meet their ceilings and pass")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
