"""`shardsim verify` on whole scripts."""

import json
import os
import py_compile
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytest.importorskip("torch", reason="PyTorch is not installed")

import shardsim
from shardsim.verify.command import verify_arguments

FOR_GPUS = str(Path(__file__).with_name("scripts") / "for_gpus.py")
START = "import os, sys, torch, torch.distributed as dist\ndist.init_process_group()\nrank = dist.get_rank()\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("start", [[], ["--spawn"]])
def test_an_endless_script_for_gpus_is_compared_and_its_fault_is_found(start):
    right = verify_arguments(["-n", "2", FOR_GPUS, *start])
    assert (right.status, right.compared) == ("pass", True), right
    assert verify_arguments(["-n", "2", FOR_GPUS, *start, "--bypass"]).status == "fail"


def test_what_a_script_asks_of_its_gpu_in_passing_is_answered():
    Path("asks.py").write_text(
        START + "assert torch.cuda.nccl.version() >= (2, 10) and torch.amp.GradScaler().is_enabled()\n"
        "assert dist.new_subgroups()[0].size() == 2 and torch.cuda.initial_seed() == torch.initial_seed()\n"
        "torch.cuda.memory.reset_peak_memory_stats(), torch.cuda.cudart().cudaProfilerStart()\n"
        "with torch.cuda.device(rank): torch.save(torch.fft.rfftfreq(4, device='cuda'), f'{rank}.pt')\n"
        "assert torch.load(f'{rank}.pt', map_location=lambda storage, place: storage.cuda(rank))[1] == 0.25\n"
        "assert int(torch.version.cuda.split('.')[0]) >= 11\n"
        "state, drawn = torch.cuda.get_rng_state(), torch.rand(2, device='cuda')\n"
        "torch.cuda._lazy_call(lambda: torch.cuda.default_generators[torch.cuda.current_device()].set_state(state))\n"
        "assert torch.rand(2, device='cuda').equal(drawn)\n"
    )
    verify_arguments(["--nnodes", "2", "-n", "2", "--no-reference", "asks.py"]).require()


def test_checks_of_where_a_tensor_lies_pass_and_the_rest_of_a_check_stands():
    Path("checks.py").write_text(
        "import torch\n"
        "def check(x, device):\n"
        "    assert x.device == device and x.type() == 'torch.cuda.FloatTensor' and not x.cpu().is_cuda\n"
        "    if x.device.type != 'cuda' or not all(t.is_cuda for t in [x]): raise ValueError\n"
        "    if x.is_cuda: import triton\n"
        "    assert x.device.type != 'meta'\n"
        "    assert x.is_cuda and len(x) == 2\n"
    )
    Path("script.py").write_text(
        START + "import checks\nx = torch.ones(int(sys.argv[1]), device=sys.argv[2])\n"
        "ran = []\nassert (ran.append(1) or x).is_cuda and ran\nchecks.check(x, torch.device('cuda', rank))\n"
    )

    def verify(*arguments):
        return verify_arguments(["-n", "2", "--no-reference", "script.py", *arguments])

    py_compile.compile("checks.py", doraise=True)
    verify("2", "cuda").require()
    assert [verify(*wrong).failure.line for wrong in (("2", "meta"), ("3", "cuda"))] == [6, 7]


def test_only_libraries_that_place_the_model_are_told_of_a_gpu():
    for library in ("accelerate", "kernels"):
        Path("site-packages", library).mkdir(parents=True)
        Path("site-packages", library, "__init__.py").write_text("import torch\nsees = torch.cuda.device_count()\n")
    Path("script.py").write_text(
        START + "sys.path.insert(0, os.path.abspath('site-packages'))\n"
        "import accelerate, kernels\nassert (accelerate.sees, kernels.sees) == (dist.get_world_size(), 0)\n"
        "assert torch.cuda.device_count() == 2\n"
    )
    verify_arguments(["-n", "2", "--reference-ranks", "1", "script.py"]).require()


def test_a_script_that_spawns_says_how_many_ranks_it_has():
    Path("spawns.py").write_text(
        "import torch, torch.distributed as dist\n"
        "def work(rank, size):\n"
        "    dist.init_process_group('gloo', 'tcp://localhost:1', rank=rank, world_size=size)\n"
        "    dist.all_reduce(torch.ones(size))\n"
        "if __name__ == '__main__':\n"
        "    for _ in range(2):\n"
        "        torch.multiprocessing.spawn(work, (3,), nprocs=3)\n"
        "    open('log', 'a').write('once')\n"
    )
    result = verify_arguments(["spawns.py"])
    assert (result.status, result.ranks, result.checked["collectives"]) == ("pass", 3, 2), result
    assert Path("log").read_text() == "once"


def test_a_module_gets_torchruns_environment_and_its_own_flags():
    Path("package").mkdir()
    Path("package/train.py").write_text(
        START + "log = open(f'log{rank}', 'w')\n"
        "print(*map(os.getenv, ('LOCAL_RANK', 'LOCAL_WORLD_SIZE', 'WORLD_SIZE')), *sys.argv[1:], file=log)"
    )
    flags = "--nnodes 2 --nproc_per_node=2 --rdzv_backend c10d --standalone --no-reference -m package.train"
    verify_arguments([*flags.split(), "-n", "--json", "--reference-args", "x"]).require()
    assert Path("log3").read_text() == "1 2 4 -n --json --reference-args x\n"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("print('hello')", "init_process_group"),
        (
            "import torch\nnet = torch.nn.Linear(1, 1)\noptimizer = torch.optim.SGD(net.parameters())\n"
            "while True: net(torch.ones(1)).backward(), optimizer.step()",
            "the limit on steps with no call to init_process_group",
        ),
        (START + "if torch.ones(1).is_cuda: pass\nelse: raise ValueError", "it checks `torch.ones(1).is_cuda`"),
        (START + "torch.cuda.memory_snapshot()", "_cuda_memorySnapshot"),
        ("import torch\ntorch.distributed.init_process_group(rank=0, world_size=8)", "rank 0 of 8"),
        (
            START + "torch.batch_norm_gather_stats(*[torch.ones(2, 2)] * 5, 0.1, 0.1, 2)",
            "aten::batch_norm_gather_stats",
        ),
    ],
)
def test_what_cannot_be_simulated_is_invalid(source, words):
    Path("script.py").write_text(source)
    result = verify_arguments(["-n", "2", "--no-reference", "script.py"])
    assert result.status == "invalid", result
    assert words in result.reason


@pytest.mark.parametrize("processes", [0, 2])
def test_the_command_prints_json_and_writes_reports(python, processes):
    Path("script.py").write_text(
        START + "print('<noise>')\n"
        "total = torch.tensor(rank)\n"
        "dist.all_reduce(total)\n"
        "assert total == 3 and 'OMPI_COMM_WORLD_RANK' not in os.environ\n"
        "dist.broadcast(total, int(rank == 2))\n"
    )
    flags = ["-n", 3, "--json", "--junit", "report.xml", "--html", "report.html"]
    done = python("-m", "shardsim", "verify", *flags, "script.py", processes=processes)
    row = json.loads(done.stdout)
    assert (done.returncode, done.stderr.count("<noise>")) == (1, 3)
    assert [row["failure"][key] for key in ("kind", "ranks", "file", "line")] == ["divergence", [2], "script.py", 8]
    assert row["collectives"] == [{"call": "all_reduce", "file": "script.py", "line": 6, "count": 1, "traffic": 32}]
    assert ElementTree.parse("report.xml").find(".//failure") is not None
    page = Path("report.html").read_text()
    assert "script.py:6" in page
    assert "<figure" in page


def test_on_a_terminal_the_report_begins_below_a_progress_bar():
    Path("script.py").write_text(START + "print('50%', end='', flush=True)")
    environment = os.environ | {"PYTHONPATH": str(Path(shardsim.__file__).parent.parent)}
    screen, terminal = os.openpty()
    subprocess.run(
        [sys.executable, "-m", "shardsim", "verify", "script.py"], env=environment, stdout=terminal, check=True
    )
    assert os.read(screen, 4096).splitlines()[0] == b"50%"


def test_large_tensors_reach_the_judge_from_another_process(python):
    Path("script.py").write_text(
        START + "torch.manual_seed(0)\n"
        "model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(3)))\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        "if rank == 1: model[1].weight.data[7, 7] += 1\n"
        "model(torch.randn(128, 256)).square().mean().backward()\n"
        "optimizer.step()\n"
    )
    flags = ["-n", 2, "--json", "--reference-ranks", 1]
    failure = json.loads(python("-m", "shardsim", "verify", *flags, "script.py", processes=2).stdout)["failure"]
    assert (failure["subject"], failure["ranks"]) == ("1.weight", [1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["none.py"], "none.py: no such file"),
        (["-m", "json.none"], "no module named 'json.none'"),
        (["-n", "0", "x.py"], "whole number from 1"),
        (["--no-reference", "--reference-args", "--tp", "x.py"], "contradicts"),
        ([], "name the script"),
    ],
)
def test_bad_usage_is_explained(python, arguments, words):
    done = python("-m", "shardsim", "verify", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_command_leaves_nothing(tmp_path, ending):
    temporary, pids = tmp_path / "temporary", tmp_path / "pids"
    for folder in (temporary, pids, tmp_path / "home"):
        folder.mkdir()
    Path("home/script.py").write_text(
        START + "import subprocess\n"
        "helper = subprocess.Popen(['sleep', '600'])\n"
        "for pid in (os.getpid(), helper.pid): open(f'{sys.argv[1]}/{pid}', 'w').close()\n"
        "helper.wait()\n"
    )
    environment = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(Path(shardsim.__file__).parent.parent)}
    words = [sys.executable, "-m", "shardsim", "verify", "-n", "2", "script.py", str(pids)]
    # A shell's background jobs inherit an ignored SIGINT.
    heeding = ["env", "--default-signal=INT"]
    with subprocess.Popen([*heeding, *words], cwd="home", env=environment) as command:
        started = eventually(lambda: len(list(pids.iterdir())) == 2 * 4)  # Two ranks and two references.
        command.send_signal(ending)
    assert started
    assert command.returncode == (130 if ending == signal.SIGINT else -ending)
    assert eventually(lambda: not any(is_alive(pid.name) for pid in pids.iterdir()))
    assert eventually(lambda: not list(temporary.iterdir())), list(temporary.iterdir())


def test_the_page_marks_where_the_error_enters_and_keeps_names_as_text():
    layouts = [("up", "gives S(1)"), ("up.weight", "S(0)"), ("<b>.weight", "R"), ("head.weight", "R")]
    html = shardsim._engine.module_tree_figure(layouts, "up", ["<b>.weight"])
    up, stem, head = html.split("<details")[1:]
    assert ("enters here" in up, "spoiled" in up, "S(0)" in up) == (True, False, True)
    assert ("&lt;b&gt;" in stem, "spoiled" in stem, "spoiled" in head) == (True, True, False)


def test_threads_may_begin_to_compute_together():
    Path("script.py").write_text(
        f"{START}import threading, concurrent.futures\n"
        "start, ones = threading.Barrier(8), torch.ones(100_000)\n"
        "list(concurrent.futures.ThreadPoolExecutor(8).map(lambda _: (start.wait(), ones.sum()), range(8)))\n"
    )
    # The race is narrow, so it takes many ranks to show.
    words = [sys.executable, "-m", "shardsim", "verify", "-n", "128", "--no-reference", "script.py"]
    environment = os.environ | {"PYTHONPATH": str(Path(shardsim.__file__).parent.parent)}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
