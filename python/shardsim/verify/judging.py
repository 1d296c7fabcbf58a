"""Hears the ranks of all launches, keeps the reference in step with the launch, and gives the verdict on values."""

from __future__ import annotations

import collections
import contextlib
import math
from typing import Any

from .activations import Periods
from .blame import comes_before
from .comparing import Comparison, Incomparable, NeedsTwin, Obstacle, weights_of
from .deposits import Deposit, Deposits
from .dtensor_checks import DTensorChecks
from .holdings import Holding, Unreadable, free_pieces, holdings_of
from .protocol import NUDGED, REFERENCE, SUBJECT, Finding, Setup, Verdict
from .records import NO_VALUES, Adoption, Opening, Period
from .replicas import Replicas, differing_masks, false_replicas
from .tally import Tally
from .values import LEAST_NUDGE, digest

Answers = list[tuple[int, int, Any]]

_FLAGS = "name a launch that computes the same with --reference-args and --reference-ranks"
#: The twin costs as much as the reference, so it waits until a tolerance has to be measured. But the weights that it
#: will be given pile up meanwhile, and after this many periods they outweigh it.
_MOST_LAG = 4


def _flags_for_shares(ours: Periods) -> str:
    """How to get a reference that has the data of all data-parallel ranks."""
    firsts = (port for period in ours.values() for call in period.calls[:1] for port in [*call.inputs.values()][:1])
    shares = len({digest(port.value.local) for port in firsts if port.is_data})
    if shares == len(ours):
        return f"give it the batches of all {shares} ranks with --reference-args, such as {shares} times the batch size"
    if shares > 1:
        return (
            f"keep the data-parallel ranks: --reference-ranks {shares}, and --reference-args with no other parallelism"
        )
    return _FLAGS


def make_judge(setup: Setup) -> ValueJudge:
    return ValueJudge(setup)


class _Launch:
    def __init__(self, ranks: int) -> None:
        #: For each rank, its periods from the one that is being judged on.
        self.periods: list[collections.deque[Period]] = [collections.deque() for _ in range(ranks)]
        self.deposits = Deposits()
        self.running = set(range(ranks))
        self.asking: dict[int, Any] = {}
        #: Those that have told their last period.
        self.finished: set[int] = set()
        # For each rank, the periods that were judged before it had told them.
        self._lag = [0] * ranks

    def add(self, rank: int, period: Period) -> None:
        if self._lag[rank]:
            self._lag[rank] -= 1
        else:
            self.periods[rank].append(period)

    def is_ready(self) -> bool:
        return all(self.periods[rank] for rank in self.running)

    def current(self) -> Periods:
        """Empty if a rank's share of the period is lost."""
        lost = any(not queue and rank not in self.finished for rank, queue in enumerate(self.periods))
        return {} if lost else {rank: queue[0] for rank, queue in enumerate(self.periods) if queue}

    def advance(self) -> None:
        for rank, queue in enumerate(self.periods):
            if queue:
                queue.popleft()
            else:
                self._lag[rank] += 1


class ValueJudge:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._launches = [_Launch(setup.ranks), _Launch(setup.reference_ranks), _Launch(setup.reference_ranks)]
        self._tally = Tally()
        self._dtensors = DTensorChecks(setup.ranks, self._tally)
        self._replicas = Replicas()
        self._comparison = Comparison(setup.vouched, self._tally)
        self._compares = setup.reference_ranks > 0
        self._finding: Finding | None = None
        #: A fault in a DTensor step. If replicas differ there, the reference may know where they parted.
        self._claim: Finding | None = None
        #: Replicas that parted within the tolerances. If a later step is wrong, they are the likely reason.
        self._first_drift: Finding | None = None
        #: The period that is being judged.
        self._step = 1
        self._holdings: tuple[list[Holding], list[Unreadable]] | None = None
        # What each of the reference's ranks was told, until its twin asks too.
        self._for_twins: dict[int, collections.deque[Adoption]] = collections.defaultdict(collections.deque)
        self._twin_runs = False
        self._nudge = LEAST_NUDGE
        self._reference_failure: str | None = None
        self._obstacle = ""

    def hear(self, launch: int, rank: int, message: Any, asks: bool) -> None:
        heard = self._launches[launch]
        if asks:
            heard.asking[rank] = message
        if launch == SUBJECT and isinstance(message, Period):
            for weight in message.weights:
                if weight.before.spread and not weight.is_buffer:
                    self._tally.layouts.setdefault(weight.name, ", ".join(weight.before.spread.placements))
        if isinstance(message, list):
            self._dtensors.hear(rank, message)
        elif isinstance(message, Deposit):
            heard.deposits.add(rank, message)
        elif isinstance(message, Period):
            heard.deposits.fill(rank, message)
            if launch == SUBJECT:
                self._dtensors.epochs[rank] = math.inf if message.is_last else message.epoch
            if launch == SUBJECT or self._compares:
                heard.add(rank, message)
            heard.finished |= {rank} if message.is_last else set()
        elif isinstance(message, Opening) and launch == REFERENCE and self._setup.reference_ranks == 1:
            self._replicas.wholes |= {(w.model, w.name): tuple(w.before.local.shape) for w in message.weights}

    def ended(self, launch: int, rank: int) -> None:
        self._launches[launch].running.discard(rank)
        self._launches[launch].asking.pop(rank, None)

    def reference_failed(self, reason: str) -> None:
        self._reference_failure = reason

    def failed(self) -> bool:
        return self._finding is not None

    def awaits_reference(self) -> bool:
        subject = self._launches[SUBJECT]
        return subject.is_ready() and bool(subject.current()) and self._lacks_reference()

    def _lacks_reference(self) -> bool:
        _, reference, twin = self._launches
        return self._compares and not (reference.is_ready() and (twin.is_ready() or not self._twin_runs))

    def answers(self, stalled: bool) -> Answers:
        self._judge()
        subject, reference, twin = self._launches
        answers = self._answer_reference(in_part=False)
        # The launch may be one period ahead, since a pipeline stage ends its period only when the next one's data come.
        answers += [(SUBJECT, rank, None) for rank in subject.asking if len(subject.periods[rank]) <= 1]
        if stalled and not answers:
            answers = self._answer_reference(in_part=True)
            if not answers and subject.asking and not subject.is_ready():
                answers = [(SUBJECT, rank, None) for rank in subject.asking]
            answers = answers or [(REFERENCE, rank, Adoption(nudge=self._nudge)) for rank in reference.asking]
            if self._twin_runs:
                answers = answers or [(NUDGED, rank, Adoption(nudge=self._nudge)) for rank in twin.asking]
            answers = answers or [(SUBJECT, rank, None) for rank in subject.asking]
            answers = answers or [(NUDGED, rank, Adoption(stop=True)) for rank in twin.asking]
        for launch, rank, answer in answers:
            del self._launches[launch].asking[rank]
            if launch == REFERENCE and rank in twin.running:
                self._for_twins[rank].append(answer)
        return answers + self._answer_twin()

    def _answer_twin(self) -> Answers:
        _, reference, twin = self._launches
        answers: Answers = []
        for rank in list(twin.asking):
            told = self._for_twins[rank]
            if not self._compares or not (told or rank in reference.running):
                answers.append((NUDGED, rank, Adoption(stop=True)))
            elif told and self._twin_runs:
                answers.append((NUDGED, rank, told.popleft()))
            else:
                continue
            del twin.asking[rank]
        return answers

    def _answer_reference(self, in_part: bool) -> Answers:
        subject, reference, _ = self._launches
        asking = {rank: opening for rank, opening in reference.asking.items() if not reference.periods[rank]}
        if self._compares and asking and subject.is_ready() and not subject.current():
            if len(subject.finished) == self._setup.ranks:
                self._tally.skip(f"the reference's steps from step {self._step} on", "the launch ended before them")
            self._compares = False
        if not self._compares or self._finding:
            return [(REFERENCE, rank, Adoption(stop=True)) for rank in reference.asking]
        if not asking or not subject.is_ready() or not (in_part or asking.keys() == reference.running):
            return []
        records = {rank: opening.weights for rank, opening in asking.items()}
        adoptions = self._comparison.adopt(subject.current(), self._held()[0], records)
        self._nudge = next(iter(adoptions.values())).nudge
        return [(REFERENCE, rank, adoption) for rank, adoption in adoptions.items()]

    def _held(self) -> tuple[list[Holding], list[Unreadable]]:
        if self._holdings is None:
            records = weights_of(self._launches[SUBJECT].current())
            self._holdings = holdings_of(records)
            free_pieces(records)
        return self._holdings

    def _judge(self, to_the_end: bool = False) -> None:
        subject = self._launches[SUBJECT]
        while self._finding is None:
            ours = subject.current() if subject.is_ready() or to_the_end else {}
            self._claim = self._claim or self._dtensors.judge(self._last_epoch(ours))
            if not ours or (self._claim and self._claim.kind != "replica-mismatch"):
                self._finding = self._claim
                return
            self._twin_runs |= self._step > _MOST_LAG
            if self._lacks_reference() and not to_the_end:
                return
            try:
                self._finding = self._origin_of(self._claim, ours) if self._claim else self._judge_period(ours)
            except NeedsTwin:
                self._twin_runs = True
                continue
            if self._finding:
                self._finding.step = self._finding.step or self._step
            for launch in self._launches:
                launch.advance()
            self._step, self._holdings = self._step + 1, None

    @staticmethod
    def _last_epoch(ours: Periods) -> float:
        """DTensor steps of later periods wait, so that the earliest fault is the one that is found."""
        return max((math.inf if period.is_last else period.epoch for period in ours.values()), default=0)

    def _current(self) -> list[Periods]:
        ours, theirs, twins = (launch.current() for launch in self._launches)
        return [ours, theirs, twins if self._twin_runs else theirs]

    def _origin_of(self, claim: Finding, ours: Periods) -> Finding:
        launches = self._current()
        found = None
        if self._compares and launches[REFERENCE]:
            with contextlib.suppress(Incomparable):
                found = self._comparison.compare(launches, self._held()[0], self._twin_runs)
        if found is None or not comes_before(found, claim, next(iter(ours.values())).calls):
            return claim
        found.details.append(("later", claim.message + (f", in `{claim.subject}`" if claim.subject else "")))
        return found

    def _judge_period(self, ours: Periods) -> Finding | None:
        holdings, unreadable = self._held()
        for period in ours.values():
            for subject, reason in sorted(period.unchecked):
                self._tally.skip(subject, reason)
        held = {name for period in ours.values() for weight in period.weights for name in weight.names}
        for name in sorted({name for period in ours.values() for name in period.empty} - held):
            self._tally.skip(name, NO_VALUES)
        for one in unreadable:
            self._tally.skip(one.record.name, f"it {one.error.text}")
        if any(period.stopped for period in ours.values()) and not self._replicas.drift:
            self._tally.skip(
                f"all after step {self._step}", f"--steps is {self._setup.steps}; 0 runs the script to its end"
            )
        if found := differing_masks(ours) or false_replicas(unreadable, ours):
            return found
        drifted = self._replicas.drift
        found = self._compare(ours, holdings) if self._compares else None
        self._replicas.watch(ours, holdings, self._step)
        if not self._compares:
            return None
        if found and self._first_drift:
            self._first_drift.details.append(("later", f"step {self._step}: {found.message}"))
            found = self._first_drift
        if found and self._replicas.drift and not self._setup.vouched:
            found.step, self._replicas.drift.finding = found.step or self._step, found
            self._compares = False
            return None
        drift = self._replicas.drift
        if drift and not self._first_drift and self._setup.reference_ranks == 1:
            self._first_drift = drift.finding
        if drift and not drifted and self._comparison.compared and drift.key[1] not in self._comparison.blurred:
            self._replicas.drift = None  # They are what the reference's are.
        return found

    def _compare(self, ours: Periods, holdings: list[Holding]) -> Finding | None:
        launches = self._current()
        if not launches[REFERENCE]:
            self._give_up(self._why_no_reference(ours))
            return None
        try:
            return self._comparison.compare(launches, holdings, self._twin_runs)
        except Obstacle as reason:
            self._obstacle = "" if self._comparison.compared else str(reason)
            self._give_up(str(reason))
        except Incomparable as reason:
            self._give_up(f"{reason}; {_flags_for_shares(ours) if reason.is_by_rank else _FLAGS}")
        return None

    def _why_no_reference(self, ours: Periods) -> str | None:
        if self._reference_failure:
            return f"the reference does not run ({self._reference_failure}); {_FLAGS}"
        is_busy = any(period.updated_at or period.calls for period in ours.values())
        return "the reference ended before it" if is_busy else None

    def _give_up(self, reason: str | None) -> None:
        self._compares = False
        for launch in self._launches[REFERENCE:]:
            for queue in launch.periods:
                queue.clear()
        if reason:
            self._tally.skip("the comparison" + (f" from step {self._step} on" if self._step > 1 else ""), reason)

    def verdict(self) -> Verdict:
        self._judge(to_the_end=True)
        subject = self._launches[SUBJECT]
        found = self._finding or (self._replicas.drift.finding if self._replicas.drift else None)
        found = found or self._dtensors.judge(math.inf, to_the_end=True)
        if self._replicas.meet_again:
            self._tally.skip("replicas", "they drift apart and meet again, as in local SGD, which no reference does")
        compared = self._comparison.compared and not (self._replicas.meet_again and not self._setup.vouched)
        if not self._setup.reference_ranks:
            self._tally.skip("the comparison", "--no-reference was given")
        elif self._compares and not compared and not found and len(subject.finished) == self._setup.ranks:
            self._tally.skip("the comparison", "no update or output of a model was seen in both launches")
        return Verdict(
            found, compared, self._tally.checked, self._tally.unchecked(), self._tally.layouts, self._obstacle
        )
