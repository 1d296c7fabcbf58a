"""The comparison of a launch with its reference, one period at a time."""

from __future__ import annotations

import itertools

from . import blame
from .activations import Module, Passes, Periods, Reading, Status, passes_of
from .adoption import hand_over
from .holdings import Counterpart, Holding, Records, counterparts_of
from .linking import Link, Linker, Links
from .progress import roundoff_of
from .protocol import Finding
from .records import Adoption, Period, Place
from .tally import Tally
from .updates import Outcome, Updates
from .values import LEAST_NUDGE, Mismatch, describe_layout, digest, tile

_MOST_IDLE_ELEMENTS = 1 << 21
_LOWER_SCALE = "start with a lower loss scale"
_BLURRED = "rounding moves it, or its gradient, by about its own size"
_NOT_FINITE = "the reference's results are not finite, so any fault would hide in them"
_UNREPEATABLE = (
    "the reference does not repeat itself: it draws from the clock or from a generator with no seed, "
    "or is so sensitive that rounding changes all its results; seed it, or run a smaller model in float32"
)


class Incomparable(Exception):
    """The launches differ, but may rightly do so. It says why."""

    def __init__(self, reason: str, is_by_rank: bool = False) -> None:
        super().__init__(reason)
        #: The difference goes with the number of data-parallel ranks.
        self.is_by_rank = is_by_rank


class Obstacle(Incomparable):
    """No other reference would help, but the user can mend the script."""


class NeedsTwin(Exception):
    """The launches differ by more than the least tolerances. Nothing of the period has been recorded."""


def weights_of(periods: Periods) -> Records:
    return {rank: period.weights for rank, period in periods.items()}


def _roundoff(*launches: Periods) -> float:
    return max((period.roundoff for periods in launches for period in periods.values()), default=0)


def _skips(periods: Periods) -> list[bool]:
    """Of the rank that skipped least. Ranks that disagree are at fault, which the reference must not follow."""
    return min((period.skips for period in periods.values()), key=sum, default=[])


def _has_trained(period: Period) -> bool:
    return period.updated_at is not None or period.went_backward or any(weight.gradient for weight in period.weights)


def _is_blurred(outcomes: list[Outcome]) -> bool:
    told = [outcome.is_blurred for outcome in outcomes if outcome.is_blurred is not None]
    return 2 * sum(told) > len(told)


def _doubt_of(compared: Outcome | Reading) -> str | None:
    return _NOT_FINITE if not compared.is_finite else _BLURRED if compared.is_blurred else None


def _affordable(passes: Passes) -> list[Module]:
    """Outputs that no verdict rests on are worth only so much work."""
    elements = itertools.accumulate(module.output_size for module in passes.modules)
    return [module for module, so_far in zip(passes.modules, elements) if so_far <= _MOST_IDLE_ELEMENTS]


def _has_odd_output(passes: Passes, is_settled: bool) -> bool:
    if passes.model and not is_settled and passes.output(passes.model).status > Status.RIGHT:
        return True
    return any(passes.output(module).status == Status.WRONG for module in _affordable(passes))


class Comparison:
    def __init__(self, vouched: bool, tally: Tally) -> None:
        self._vouched, self._tally = vouched, tally
        self._updates = Updates(Linker())
        #: Updates were held to the reference's, or where nothing is updated, the model's outputs.
        self.compared = False
        #: The weights whose latest step could be nearly anything.
        self.blurred: set[str] = set()
        self._is_unseeded = False
        self._guessed: list[str] = []
        # Of the reference's weights after each update, to tell a model that was restored from one that is new.
        self._trained: dict[str, set[int]] = {}

    @property
    def _linker(self) -> Linker:
        return self._updates.linker

    def _is_fresh(self, counterpart: Counterpart) -> bool:
        """Whether it may have been drawn just now, and is no restored or averaged copy of a trained weight."""
        if counterpart.name not in self._trained:
            return True
        may_differ = self._is_unseeded or not self._vouched
        return may_differ and digest(counterpart.before) not in self._trained[counterpart.name]

    def adopt(self, ours: Periods, holdings: list[Holding], theirs: Records) -> dict[int, Adoption]:
        """The answer for each of the reference's ranks that is about to use a model."""
        counterparts = counterparts_of(theirs)
        links = self._linker.link_one_model(holdings, counterparts)
        handover = hand_over(links, theirs, set(filter(self._is_fresh, counterparts)), insists=self._vouched)
        self._is_unseeded |= bool(handover.redrawn)
        for name in handover.redrawn:
            self._tally.skip(name, "the launches drew different initial values, so the reference was given the ranks'")
        self._guessed += handover.guessed
        dtypes = {link.counterpart.before.dtype for link in links.links if not link.counterpart.record.is_buffer}
        nudge = max(LEAST_NUDGE, _roundoff(ours), *map(roundoff_of, dtypes))
        return {rank: Adoption(handover.values.get(rank, {}), nudge, _skips(ours)) for rank in theirs}

    def compare(self, launches: list[Periods], holdings: list[Holding], has_twin: bool) -> Finding | None:
        """Takes the launch's period, the reference's and the twin's. Raises Incomparable.

        Without a twin the reference stands in for it: tolerances are their least, and any difference raises NeedsTwin.
        """
        ours, theirs, twins = launches
        skipped = sum(_skips(ours))
        if any(periods and sum(_skips(periods)) != skipped for periods in (theirs, twins)):
            raise Obstacle(f"the loss scaler skips other steps in the reference; {_LOWER_SCALE}")
        if found := blame.in_loss_scaling(ours, theirs):
            return found
        links = self._linker.link(holdings, counterparts_of(weights_of(theirs)))
        roundoff = _roundoff(ours, theirs)
        later = max(period.later_roundoff for periods in (ours, theirs) for period in periods.values())
        training, evaluation = passes_of(launches, links.links, (roundoff, max(roundoff, later)))
        self._note_layouts(links)
        if found := self._compare_start(links, ours):
            return found

        trained = [any(map(_has_trained, periods.values())) for periods in (ours, theirs)]
        updated = any(period.updated_at for periods in (ours, theirs) for period in periods.values()) and all(trained)
        place: Place = next((period.updated_at for period in ours.values() if period.updated_at), None) or (None, None)
        coarsest = max(period.update_roundoff for periods in (ours, theirs) for period in periods.values())
        located = [link for link in links.links if link.located]
        updates, nudged = (self._updates, weights_of(twins)) if has_twin else (self._updates.copy(), None)
        outcomes = updates.compare(located, nudged, roundoff, coarsest) if all(trained) else []
        if not has_twin and (
            any(outcome.update or outcome.gradient for outcome in outcomes)
            or _has_odd_output(training, is_settled=updated)
            or _has_odd_output(evaluation, is_settled=False)
        ):
            raise NeedsTwin
        self._updates = updates
        outcomes = [outcome for outcome in outcomes if not outcome.is_buffer or self._counts(outcome)]
        for link in located:
            if (after := link.counterpart.value("after")) is not None and link.counterpart.changes:
                self._trained.setdefault(link.counterpart.name, set()).add(digest(after))
        if skipped:
            self._tally.skip("a step", "the loss scaler skipped it, so its gradients were not compared")
        elif not updated:
            self._settle_gradients(outcomes)

        is_wrong = any(outcome.update or outcome.gradient_is_wrong for outcome in outcomes)
        self.blurred = {outcome.name for outcome in outcomes if outcome.is_blurred}
        # Half precision can blur a step by itself, and what still shows is a fault. In float32 it is likelier chance.
        if _is_blurred(outcomes) and not (is_wrong and roundoff > LEAST_NUDGE):
            raise Obstacle(_UNREPEATABLE)
        if not is_wrong and not skipped and 2 * sum(not outcome.is_finite for outcome in outcomes) > len(outcomes):
            raise Obstacle(_NOT_FINITE)
        if is_wrong:
            self._require_likeness(launches, links, training, outcomes)
            found = None if training.has_same_data else blame.in_count_of_passes(ours, place)
            found = found or blame.in_absent_step(ours, theirs, outcomes)
            found = found or self._in_forward(launches, links, training, roundoff)
            found = found or blame.in_loss_inputs(training, evaluation)
            found = found or blame.in_backward(training, outcomes, place) or blame.in_update(outcomes, place)
            self.compared = True
            return self._with_absent(found, links)
        if trained == [False, True] and not self.compared:
            raise Obstacle(
                "only the reference was seen to take a step; does the script catch an error, or skip its loop?"
            )
        if updated and not self._vouched and training.data and not any(one.update_compared for one in outcomes):
            self._require_likeness(launches, links, training, outcomes)
        self._count(outcomes, links, updated)
        self.compared |= updated and any(outcome.update_compared and not outcome.is_buffer for outcome in outcomes)
        for passes in (training, evaluation):
            if found := self._compare_outputs(
                launches, links, passes, updated, is_settled=updated and passes is training
            ):
                return self._with_absent(found, links)
        if skipped and not updated and not self._tally.checked["updates"]:
            raise Obstacle(f"the loss scaler skipped every step; {_LOWER_SCALE}")
        if trained[0] != trained[1]:
            self._tally.skip("a step", f"only the {'launch' if trained[0] else 'reference'} took it")
        return None

    @staticmethod
    def _in_forward(launches: list[Periods], links: Links, passes: Passes, roundoff: float) -> Finding | None:
        if (found := blame.in_forward(passes)) is None:
            return None
        if all(module.latest.turn == 0 for module in passes.modules):
            return found
        # A module that is fed its own output gets a wrong input long after the fault has struck.
        by_turn = passes_of(launches, links.links, (roundoff, roundoff), by_turn=True)[not passes.modules[0].key[2]]
        is_aligned = by_turn.data and by_turn.data[0].status == Status.RIGHT
        return (blame.in_forward(by_turn) if is_aligned else None) or found

    def _compare_start(self, links: Links, ours: Periods) -> Finding | None:
        """Weights that are not the reference's before the step."""
        stale = any(not weight.used for period in ours.values() for weight in period.weights if not weight.is_buffer)
        # An optimizer's own tensors may be packed in an order that depends on the number of ranks.
        weights = [
            link for link in links.links if not (link.counterpart.record.is_buffer or link.holdings[0].record.is_loose)
        ]
        fresh = [link for link in weights if link.counterpart.name not in self._trained]
        gaps = [link for link in fresh if not link.covered and link.counterpart.is_random and not stale]
        gaps = [link for link in gaps if link.counterpart.name not in self._guessed]
        wrong = [link for link in weights if not link.located or link in gaps]
        if not wrong:
            return None
        names = blame.listed(link.counterpart.name for link in wrong)
        is_new = all(link in fresh for link in wrong)
        if is_new and any(len(link.counterpart.variants) > 1 for link in wrong):
            raise Incomparable(f"the ranks' pieces of {names} lie in no one of the reference's ranks' pieces")
        alike = any(
            link.located and link.covered and link.counterpart.is_random for link in weights if link not in wrong
        )
        is_meant_alike = self._vouched or (alike and links.are_cut_from_same_draws)
        if is_new and (not is_meant_alike or self._guessed or not (alike or any(any(link.sites) for link in wrong))):
            raise Incomparable(
                f"the launches start from different values of {names}, in a layout that only those could tell"
            )
        self.compared = True
        link = wrong[0]
        # Of a weight that is tied in the reference, the copy that differs.
        odd = [holding.record.name for holding, site in zip(link.holdings, link.sites) if site is None]
        name = next((name for name in odd if name in link.counterpart.record.names), link.counterpart.name)
        found = blame.finding(f"before the step, `{name}`", self._explain(link), "setup", name, _first_call(ours))
        found.details += [("also", blame.listed(link.counterpart.name for link in wrong[1:]))] if wrong[1:] else []
        if is_new and alike and found.cause is None and not any(link.sites):
            advice = "if they are meant to differ, give the reference another seed; it then adopts all of the ranks'"
            found.details.append(("weights", advice))
        return found

    def _explain(self, link: Link) -> Mismatch:
        everyone = sorted({rank for piece in link.pieces for rank in piece.ranks})
        if link.located:
            return Mismatch(None, "is in part on no rank, while other parts of it are on several", everyone)
        target = self._linker.target(link.counterpart, link.holdings)
        sites = [found or guess for found, guess in zip(link.sites, tile(target.whole.shape, link.pieces))]
        return target.compare(link.pieces, sites) or Mismatch(None, "is not the reference", everyone)

    def _counts(self, outcome: Outcome) -> bool:
        """A buffer may be a rank's own statistics, or a count of microbatches."""
        mismatch, link = outcome.update, outcome.link
        is_alike = link.counterpart.before.is_floating_point() and link.counterpart.changes and link.covered
        if mismatch and (mismatch.is_pending or not is_alike or not self._vouched):
            self._tally.skip(outcome.name, "this buffer differs from the reference's, as a rank's own statistics would")
            return False
        return True

    def _settle_gradients(self, outcomes: list[Outcome]) -> None:
        """Nothing was updated, so the gradients at the end are the result."""
        for outcome in outcomes:
            if outcome.gradient and outcome.gradient.is_pending and outcome.gradient.factor == 1:
                self._tally.skip(outcome.name, "its gradient is right once it is reduced, which the script did not do")
            elif outcome.gradient and not self.compared:
                outcome.gradient_is_final = True

    def _require_likeness(self, launches: list[Periods], links: Links, passes: Passes, outcomes: list[Outcome]) -> None:
        """Raises Incomparable if there is an innocent reason for a difference."""
        if any(period.has_joined for period in launches[0].values()):
            raise Obstacle("some ranks run out of batches under DDP's `join`, and miss the steps of the others")
        if self._guessed:
            raise Incomparable(
                f"the launches drew different values of {blame.listed(self._guessed)}, so its layout is unknown"
            )
        lost = [link.counterpart for link in links.links if not link.located]
        if names := blame.listed(one.name for one in lost if one.record.is_loose):
            raise Obstacle(f"the launches differ in {names}, which no module holds; draw them from one seed")
        absent = [one for one in links.missing if one.changes and not one.record.is_buffer]
        held = {digest(link.counterpart.before) for link in links.links if absent and link.counterpart.is_random}
        if any(digest(one.before) in held for one in absent):
            names = blame.listed(one.name for one in absent)
            raise Incomparable(f"{names} start as copies of other weights, and cannot be told from them")
        overflows = [max(period.overflows for period in periods.values()) for periods in launches[:2]]
        if (
            overflows[0] != overflows[1]
            and not passes.has_same_data
            and not blame.in_count_of_passes(launches[0], (None, None))
        ):
            raise Obstacle(f"float16 overflows in other steps of the reference; {_LOWER_SCALE}")
        if self._vouched:
            return
        if not passes.data:
            raise Incomparable("no module shows which data the launches are fed")
        if not passes.has_same_data:
            raise Incomparable("the reference is fed other data", is_by_rank=True)
        if absent or any(not stray.record.is_buffer and stray.used for stray in links.strays):
            raise Incomparable("the reference builds another model")
        for module in passes.modules:
            if module.latest.call.uses_batch_statistics and any(one.is_split for one in module.readings("inputs")):
                raise Incomparable(f"`{module.name}` takes the statistics of each rank's share of the batch", True)
        if drew := next((period.drew_at for period in launches[1].values() if period.drew_at), None):
            raise Incomparable(f"the step draws random numbers at line {drew[1]}, which need not be the reference's")
        for outcome in outcomes:
            rates = {holding.record.rate for holding in outcome.link.holdings} - {None}
            if rates and outcome.link.counterpart.record.rate not in rates | {None}:
                raise Incomparable("the reference has another learning rate", is_by_rank=True)

    def _compare_outputs(
        self, launches: list[Periods], links: Links, passes: Passes, updated: bool, is_settled: bool
    ) -> Finding | None:
        """Where no update follows from a pass, the model's output is the verdict."""
        model = passes.model
        if model and not is_settled:
            output = passes.output(model)
            ends = {rank: period.reductions for rank, period in launches[0].items()}
            unreduced = output.status == Status.PENDING and not output.is_scalar and model.reductions("outputs") == ends
            stands_alone = not updated and not self.compared
            if output.status == Status.WRONG or (unreduced and stands_alone):
                try:
                    if not stands_alone and not passes.has_same_data:
                        raise Incomparable("the reference is fed other data")
                    self._require_likeness(launches, links, passes, [])
                    if not stands_alone and self._has_own_statistics(links):
                        raise Incomparable("the ranks keep statistics of their own")
                except Incomparable as reason:
                    if stands_alone:
                        raise
                    self._tally.skip("an evaluation", str(reason))
                    return None
                self.compared = True
                assert output.mismatch is not None
                place = model.ours[-1].call.called_at
                return self._in_forward(launches, links, passes, model.roundoff) or blame.finding(
                    "the model's output", output.mismatch, "forward", model.name, place
                )
            self.compared |= stands_alone and output.status != Status.UNKNOWN
            if stands_alone and not output.is_finite:
                raise Obstacle(_NOT_FINITE)
            if stands_alone and output.is_blurred and not output.is_scalar:
                raise Obstacle(_UNREPEATABLE)
        affordable = _affordable(passes)
        for module in affordable:
            reading = passes.output(module)
            if module.name and reading.layout:
                self._tally.layouts.setdefault(f"{module.name} (output)", reading.layout)
            if reading.status in (Status.RIGHT, Status.PENDING):
                self._tally.checked["outputs"] += 1
            elif doubt := _doubt_of(reading):
                self._tally.skip(module.name or "the model", doubt)
            elif module.latest.call.outputs:
                self._tally.skip(module.name or "the model", "its output has no layout in the reference's")
        for module in passes.modules[len(affordable) :]:
            self._tally.skip(module.name or "the model", "its output is large, and was not needed to place a fault")
        return None

    @staticmethod
    def _has_own_statistics(links: Links) -> bool:
        buffers = (link for link in links.links if link.counterpart.record.is_buffer and link.counterpart.changes)
        return any(len({h.after.digest for h in link.holdings if h.after}) > 1 or not link.located for link in buffers)

    def _note_layouts(self, links: Links) -> None:
        for link in links.links:
            if link.located and not link.counterpart.record.is_buffer:
                self._tally.layouts[link.counterpart.name] = describe_layout(
                    link.pieces[0], link.sites, link.counterpart.before.shape
                )

    def _count(self, outcomes: list[Outcome], links: Links, updated: bool) -> None:
        tally = self._tally
        self._note_layouts(links)  # The step has told where the pieces of constants lie.
        if self._updates.clip_rounding:
            tally.skip(
                "the scale of the step", "it is off by a factor so near 1 that a large norm's rounding explains it"
            )
        for outcome in outcomes:
            if doubt := _doubt_of(outcome):
                tally.skip(outcome.name, doubt)
                continue
            tally.checked["gradients"] += outcome.gradient_compared
            tally.checked["updates"] += outcome.update_compared
            if updated and outcome.link.counterpart.changes and not outcome.is_buffer:
                if not outcome.gradient_compared:
                    tally.skip(
                        outcome.name, "its gradient was not in sight, or not yet final, when the optimizer began"
                    )
                if not outcome.update_compared:
                    tally.skip(outcome.name, "it could not be read after the update")
                elif not outcome.link.covered:
                    tally.skip(outcome.name, "part of it was on no rank that used it")
        for link in links.links:
            if not link.located:
                tally.skip(link.counterpart.name, "it is no part of the reference's tensor of that name")
        for stray in links.strays:
            tally.skip(stray.record.name, "it has no counterpart in the reference")
        for counterpart in links.missing:
            tally.skip(counterpart.name, "only the reference has it")

    @staticmethod
    def _with_absent(found: Finding, links: Links) -> Finding:
        if absent := [one.name for one in links.missing if one.record.used and not one.record.is_buffer]:
            found.details.append(("on no rank", blame.listed(absent)))
        return found


def _first_call(periods: Periods) -> Place:
    return next((call.called_at for period in periods.values() for call in period.calls), (None, None))
