"""`verify` clears right scripts, and finds and places the faults that their arguments turn on."""

import linecache
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

import torch.distributed as dist  # noqa: E402

import shardsim.torch  # noqa: E402
from shardsim.verify.command import verify_arguments  # noqa: E402

SCRIPTS = Path(__file__).parent / "training"
EXAMPLE = Path(__file__).parents[2] / "examples" / "tensor_parallel_mlp.py"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verify(launch, *flags):
    ranks, script, *arguments = launch.split()
    return verify_arguments(["-n", ranks, *flags, str(SCRIPTS / f"{script}.py"), *arguments])


def reasons(result):
    return "\n".join(f"{entry.subject}: {entry.reason}" for entry in result.unchecked)


@pytest.mark.parametrize(
    ("launch", "layouts"),
    [
        ("4 stages", {"9.weight": "R", "10.bias": "R"}),
        (
            "4 decoder",
            {"table.weight": "S(0) padded", "mixers.1.fused.bias": "S(0) in blocks", "mixers.0.out.weight": "S(1)"},
        ),
        ("2 decoder bfloat16", {}),
        ("2 decoder inference", {}),
        ("3 masters", {}),
        ("3 images", {}),
        ("2 images unseeded", {}),
        ("2 experts", {"experts.3.0.weight": "R"}),
        ("2 sharded", {"0.weight": "S(0)"}),
        ("4 distilled", {"last.weight": "S(1)"}),
        ("3 served", {}),
        ("4 wrapped hybrid", {}),
        ("2 wrapped offloaded", {}),
        ("2 wrapped seeded-by-rank", {}),
        ("2 wrapped traced", {}),
        ("2 per_sample", {"weight": "R"}),
        ("2 bare", {"first": "S(1)"}),
        ("2 bare by-hand", {"second": "S(0)"}),
        ("2 bare returned", {"second": "S(0)"}),
        ("2 bare_stages", {"weights[1]": "R"}),
        ("2 beside", {"prompt": "R", "temperature": "R", "weight": "R"}),
        ("2 beside perturbed", {"shift": "S(0)"}),
    ],
)
def test_right_launch_is_compared_and_passes(launch, layouts):
    result = verify(launch, "--reference-ranks", "1")
    assert (result.status, result.compared) == ("pass", True), str(result)
    assert result.layouts.items() >= layouts.items()
    assert result.checked["updates"] > 0 or "inference" in launch


@pytest.mark.parametrize(
    ("launch", "phase", "subject", "cause"),
    [
        ("2 stages microbatches-summed", "backward", "10.bias", "scaled"),
        ("2 stages layer-skipped", "forward", "9", None),
        ("2 decoder output-not-summed", "forward", "mixers.0.out", "missing-sum"),
        ("2 decoder output-not-summed inference", "forward", "mixers.0.out", "missing-sum"),
        ("2 decoder gradient-not-summed bfloat16", "backward", "mixers.1.spread", "missing-sum"),
        ("2 decoder first-shard-everywhere", "setup", "mixers.0.out.weight", None),
        ("4 decoder wrong-group", "backward", "mixers.1.out.weight", None),
        ("3 masters gathered-backwards", "update", "0.weight", None),
        ("2 images statistics-detached", "backward", "1", None),
        ("2 images average-too-large", "forward", "1.average", "scaled"),
        ("2 images own-statistics", "forward", "1", None),
        ("2 images bias-not-averaged", "update", "4.bias", "missing-average"),
        ("2 images data-by-rank", "forward", "0", None),
        ("2 experts gate-gradient-not-summed", "backward", "gate.bias", "missing-sum"),
        ("2 distilled student-not-summed", "forward", "last", "missing-sum"),
        ("2 distilled teacher-gathered-backwards", "forward", "last", None),
        ("2 served all-step step-skipped", "update", None, "stale"),
        ("2 per_sample not-averaged", "backward", "bias", "missing-average"),
        ("2 bare summed-twice", "backward", "second", "scaled"),
        ("2 bare summed-twice by-hand", "update", "first", "scaled"),
        ("2 bare summed-twice returned", "update", "first", "scaled"),
        ("2 bare_stages doubled", "backward", "weights[0]", "scaled"),
        ("2 beside prompt-not-averaged", "backward", "prompt", "missing-average"),
        ("2 beside head-not-averaged", "backward", "weight", "missing-average"),
        ("2 beside temperature-not-averaged", "backward", "temperature", "missing-average"),
    ],
)
def test_fault_is_placed(launch, phase, subject, cause):
    result = verify(launch, "--reference-ranks", "1")
    failure = result.failure
    assert failure, str(result)
    assert (failure.kind, failure.step, failure.phase, failure.subject) == ("wrong-result", 1, phase, subject), str(
        result
    )
    assert failure.cause == cause or cause is None, str(result)


@pytest.mark.parametrize(
    "launch",
    ["4 decoder", "2 sharded", "2 decoder masks-by-rank", "2 decoder gradient-not-summed", "2 stages layer-skipped"],
)
def test_large_tensors_give_the_verdict_of_small_ones(launch, monkeypatch):
    def verdict():
        result = verify(launch, "--reference-ranks", "1")
        return result.status, result.failure, result.checked, result.layouts, result.unchecked

    small = verdict()
    for module in ("packing", "deposits"):
        monkeypatch.setattr(f"shardsim.verify.{module}.LARGE_BYTES", 1)
    assert verdict() == small


def test_ranks_with_other_large_batches_may_mask_a_weight_differently():
    Path("script.py").write_text(
        "import torch, torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        "class Positions(torch.nn.Embedding):\n"
        "    def forward(self, x): return x + torch.nn.functional.dropout(self.weight)\n"
        "torch.manual_seed(0)\n"
        "model = Positions(256, 256)\n"
        "torch.manual_seed(dist.get_rank())\n"
        "model(torch.randn(256, 256)).sum().backward()\n"
    )
    result = verify_arguments(["-n", "2", "script.py"])
    assert result.status == "pass", str(result)


@pytest.mark.parametrize(
    ("launch", "reason"),
    [
        ("2 images data-by-rank", "other data"),
        ("2 images own-statistics", "statistics"),
        ("2 images local-sgd", "meet again"),
        ("2 beside prompt-by-launch", "prompt, which no module holds"),
    ],
)
def test_an_innocent_difference_is_only_listed(launch, reason):
    result = verify(launch, "--steps", "0")
    assert (result.status, result.compared) == ("pass", False), str(result)
    assert reason in reasons(result)


@pytest.mark.parametrize(
    ("launch", "kind", "words"),
    [
        ("2 sharded wrong-rule", "wrong-result", "aten.cumsum.default"),
        ("2 sharded loss-declared-replicated", "replica-mismatch", "replicas differ"),
        ("2 decoder masks-by-rank", "replica-mismatch", "different masks"),
        ("2 decoder first-shard-everywhere", "wrong-result", "in part on no rank"),
        ("2 decoder score-by-rank", "replica-mismatch", "`score.weight` drift apart"),
        ("2 served all-step layers-dropped", "replica-mismatch", "drift apart"),
        ("2 images data-by-rank bias-not-averaged", "replica-mismatch", "`4.bias` drift apart"),
    ],
)
def test_fault_needs_no_reference(launch, kind, words):
    result = verify(launch)
    assert result.failure, str(result)
    assert result.failure.kind == kind
    assert words in result.failure.message


@pytest.mark.parametrize(("cut", "words"), [(False, "start from different values"), (True, None)])
def test_weights_with_one_gradient_are_replicas_unless_the_loss_is_a_plain_sum(cut, words):
    class Gathering(torch.nn.Linear):
        def forward(self, x):
            dist.barrier()  # So the script is not just data parallel.
            return super().forward(x)

    def train():
        model = Gathering(4, 4)  # No seed.
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        y = model(torch.arange(8.0).view(2, 4))
        (y if cut else y.square()).sum().backward()
        if not cut:
            dist.all_reduce(model.weight.grad)
        optimizer.step()

    failure = shardsim.torch.verify(train, 2).failure
    assert words in dict(failure.details)["cause"] if words else not failure


def test_equal_shards_that_were_drawn_as_shards_are_no_fault():
    def train():
        torch.manual_seed(0)
        stem, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 8 // dist.get_world_size(), bias=False)
        with torch.no_grad():
            torch.nn.Sequential(stem, head)(torch.arange(8.0).view(2, 4))

    result = shardsim.torch.verify(train, 2)
    assert (result.status, "different values of 1.weight" in reasons(result)) == ("pass", True), str(result)


@pytest.mark.parametrize("chance", [0.0, 0.001])
def test_coin_that_never_drops_a_layer_excuses_no_fault(chance):
    class Dropping(torch.nn.Linear):
        def forward(self, x):
            return x if torch.rand([]) < chance else super().forward(x)

    def train():
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(Dropping(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        (model(torch.arange(8.0).view(2, 4)).sum() * dist.get_world_size()).backward()
        optimizer.step()

    result = shardsim.torch.verify(train, 2)
    assert "draws random numbers" in reasons(result) if chance else result.failure.cause == "scaled", str(result)


def test_ranks_that_join_early_end_the_comparison():
    def train():
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with model.join(divide_by_initial_world_size=False):
            for _ in range(3 - dist.get_rank()):
                optimizer.zero_grad()
                model(torch.ones(1, 2)).square().sum().backward()
                optimizer.step()

    result = shardsim.torch.verify(train, 2, reference=True)
    assert (result.status, result.compared, "run out of batches" in reasons(result)) == ("pass", True, True), str(
        result
    )


def test_memory_that_held_random_values_is_judged_when_used_again():
    failure = verify("2 sharded wrong-rule after-draws", "--no-reference").failure
    assert (failure.phase, failure.kind) == ("setup", "wrong-result")


def test_rounding_of_a_long_norm_is_no_fault():
    result = verify("2 clipped", "--reference-ranks", "1")
    assert (result.status, result.checked["gradients"]) == ("pass", 4), str(result)
    assert "the scale of the step" in reasons(result)
    assert verify("2 clipped limit-too-large", "--reference-ranks", "1").failure.cause == "scaled"


@pytest.fixture
def step_log(tmp_path_factory, monkeypatch):
    log = tmp_path_factory.mktemp("log") / "steps"
    monkeypatch.setenv("STEP_LOG", str(log))
    return log


@pytest.mark.parametrize(("touchy_from", "steps", "runs"), [(9, 3, 1), (1, 3, 2), (3, 3, 2), (9, 7, 2), (6, 7, 2)])
def test_twin_runs_only_to_measure_a_tolerance_or_to_keep_up(touchy_from, steps, runs, step_log):
    result = verify(f"2 touchy {touchy_from}", "--reference-ranks", "1", "--steps", str(steps))
    assert (result.status, result.checked["updates"]) == ("pass", 2 * steps), str(result)
    assert sorted(map(int, step_log.read_text().split())) == sorted([*range(1, steps + 1)] * runs)


@pytest.mark.parametrize(
    "launch", ["3 doubled", "6 doubled", "3 doubled crash-later", "1 doubled crash-later slow-reference"]
)
def test_fault_is_found_by_a_twin_that_starts_late(launch, step_log):
    failure = verify(f"2 touchy {launch}", "--reference-ranks", "1", "--steps", "0").failure
    assert (failure.kind, failure.step, failure.cause) == ("wrong-result", int(launch[0]), "scaled")


def test_crash_stands_if_the_steps_before_it_are_right(step_log):
    result = verify("2 touchy 2 crash-later", "--reference-ranks", "1")
    assert (result.failure.kind, result.checked["updates"]) == ("crash", 4), str(result)


@pytest.mark.parametrize("launch", ["2 beside seeded-by-process", "2 beside seeded-by-process inference"])
def test_reference_that_does_not_repeat_itself_clears_nothing(launch):
    offered, vouched = verify(launch), verify(launch, "--reference-ranks", "1")
    assert (offered.status, offered.compared, offered.checked["updates"]) == ("pass", False, 0), str(offered)
    assert (vouched.status, "does not repeat itself" in vouched.reason) == ("invalid", True), str(vouched)


@pytest.mark.parametrize(
    ("options", "words"),
    [("not-finite", "not finite"), ("not-finite inference", "not finite"), ("error-caught", "only the reference")],
)
def test_launch_that_shows_nothing_is_not_cleared(options, words):
    result = verify(f"2 beside {options}", "--reference-ranks", "1")
    assert (result.status, result.compared, words in result.reason) == ("invalid", False, True), str(result)


@pytest.mark.parametrize("options", ["", "cleared"])
def test_launch_that_never_steps_is_told_so(options):
    failure = verify(f"2 beside step-skipped {options}", "--reference-ranks", "1").failure
    assert "the launch ends without it" in failure.message
    assert "optimizer.step()" in linecache.getline(failure.file, failure.line)


def test_tiny_gradient_is_checked_and_one_that_is_only_rounding_is_no_fault():
    def train(is_averaged):
        torch.manual_seed(0)
        model = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in ("main", "scaled", "centred")})
        optimizer = torch.optim.Adam(model.parameters())
        x = torch.randn(4, 3, 4).chunk(dist.get_world_size())[dist.get_rank()]
        (model.main(x) + 1e-7 * model.scaled(x) + model.centred(x).softmax(1)).square().mean().backward()
        for name, weight in model.named_parameters():
            dist.all_reduce(
                weight.grad, dist.ReduceOp.AVG if is_averaged or name != "scaled.weight" else dist.ReduceOp.SUM
            )
        optimizer.step()

    assert shardsim.torch.verify(train, 2, [True], reference=True).status == "pass"
    assert shardsim.torch.verify(train, 2, [False], reference=True).failure.subject == "scaled.weight"


def test_weight_that_rounding_blurs_is_listed_and_its_replicas_must_still_agree():
    result = verify("2 beside touchy", "--reference-ranks", "1")
    assert (result.status, "temperature: rounding moves it" in reasons(result)) == ("pass", True), str(result)
    for flags in ([], ["--reference-ranks", "1"], ["--steps", "1"]):
        failure = verify("2 beside touchy temperature-not-averaged", *flags).failure
        assert (failure.kind, failure.subject, failure.step) == ("replica-mismatch", "temperature", 1)


def test_gradients_that_are_only_returned_are_no_result():
    def measure():
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 2)
        for sample in torch.randn(4, 1, 4).chunk(dist.get_world_size())[dist.get_rank()]:
            torch.autograd.grad(model(sample).square().sum(), model.parameters())

    result = shardsim.torch.verify(measure, 2, reference=True)
    assert (result.status, result.compared, result.checked["gradients"]) == ("pass", True, 0), str(result)


def test_a_model_may_step_after_another_has():
    assert verify("2 adversarial", "--reference-ranks", "1").checked["updates"] == 4
    failure = verify("2 adversarial generator-not-averaged", "--reference-ranks", "1").failure
    assert (failure.step, failure.subject, failure.cause) == (2, "make.bias", "missing-average")


@pytest.mark.parametrize("options", ["", "clipped", "fused", "fused clipped", "sharded"])
def test_reference_skips_the_steps_that_the_loss_scaler_did(options):
    result = verify(f"4 scaled {options}", "--reference-ranks", "1")
    assert (result.status, result.checked["updates"]) == ("pass", 12), str(result)
    assert {entry.subject for entry in result.unchecked} == {"a step", "all after step 3"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("summed", "exactly 4 times"),
        ("summed fused", "exactly 4 times"),
        ("not-finite", "not finite at any loss scale"),
        ("too-small one-rank-skips", "drift apart"),
    ],
)
def test_skipped_steps_hide_no_fault(options, words):
    assert words in verify(f"4 scaled {options}").failure.message


def test_scale_that_prevents_the_comparison_is_named():
    result = verify("4 scaled too-small", "--reference-ranks", "1")
    assert (result.status, "lower loss scale" in result.reason) == ("invalid", True), str(result)
    assert "skips other steps in the reference" in reasons(verify("4 scaled too-small"))
    assert verify("4 scaled by-hand", "--reference-ranks", "1").status == "invalid"
    assert verify("4 scaled by-hand low-scale", "--reference-ranks", "1").compared
    assert "skipped every step" in reasons(verify("4 scaled short", "--reference-ranks", "1"))


def test_fused_optimizer_is_compared_with_one_that_has_no_scaler():
    result = verify("4 scaled fused low-scale reference-unscaled", "--reference-ranks", "1")
    assert (result.status, result.checked["gradients"]) == ("pass", 12), str(result)


def test_what_a_model_makes_of_its_batch_is_no_other_data():
    assert verify("2 positions").compared
    assert verify("2 positions not-offset").failure.subject == "where"
    assert verify("2 positions own-count").failure.cause == "scaled"
    assert "other data" in reasons(verify("2 positions batch-by-rank"))


def test_prompt_and_single_tokens_are_known_for_the_same_data():
    assert verify("2 generating").compared
    assert verify("2 generating bias-on-every-rank").failure.subject == "head"


def test_stage_may_be_a_block_whose_names_begin_as_the_whole_models_do():
    result = verify("4 stages in-blocks", "--reference-ranks", "1")
    assert (result.compared, "no layout" in reasons(result)) == (True, False), str(result)


def test_tied_head_is_told_from_the_embedding_of_the_same_name():
    result = verify("2 tied")
    assert (result.compared, "no layout" in reasons(result)) == (True, False), str(result)
    assert verify("2 tied not-summed").failure.cause == "missing-sum"


def test_missing_sum_names_its_groups():
    message = verify("4 distilled scale-not-summed", "--reference-ranks", "1").failure.message
    assert "`scale` becomes right when summed over ranks 0-1 and over ranks 2-3" in message


def test_reference_may_keep_the_data_parallel_ranks():
    assert "--reference-ranks 2" in reasons(verify("4 decoder data-by-rank", "--steps", "1"))
    flags = "--reference-ranks", "2", "--reference-args", "data-by-rank no-tp"
    result = verify("4 decoder data-by-rank", *flags)
    assert (result.status, result.compared) == ("pass", True), str(result)
    assert verify("4 decoder data-by-rank gradient-not-summed", *flags).failure.subject == "mixers.1.spread"


def test_pass_says_what_it_left_out():
    result = verify("2 sharded teacher", "--steps", "2")
    assert (result.status, result.compared, result.checked["updates"]) == ("pass", True, 8), str(result)
    assert result.checked["dtensor_ops"] > 0
    for words in ("all after step 2", "different initial values", "aten.abs.default: not all ranks"):
        assert words in reasons(result)


def test_example():
    result = verify_arguments(["-n", "2", str(EXAMPLE)])
    assert (result.failure.subject, result.failure.cause) == ("norm.weight", "missing-sum"), str(result)
    assert verify_arguments(["-n", "2", str(EXAMPLE), "--fixed"]).compared
    assert verify_arguments(["-n", "2", "--no-reference", str(EXAMPLE)]).failure.kind == "replica-mismatch"
