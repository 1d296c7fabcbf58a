"""Watches one rank of a script, and tells the judge what it computed in each period."""

from __future__ import annotations

import contextlib
import threading
import traceback
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..torch.nests import tensors_in
from . import _private
from .dropout import Dropout
from .dtensor_steps import StepRecorder
from .loose import LooseTensors, leaves_behind
from .loss_scaling import LossScaling
from .models import Census, Model, Models, Watched
from .module_calls import Recorder
from .places import user_place
from .progress import Progress, copy_of, wrap
from .protocol import NUDGED, REFERENCE, SUBJECT, Channel, Position, Setup
from .records import NO_VALUES, Adoption, Opening, Weight
from .values import nudged


def watch(channel: Channel, setup: Setup) -> RankWatcher:
    return RankWatcher(channel, setup)


class RankWatcher:
    def __init__(self, channel: Channel, setup: Setup) -> None:
        self._channel, self._setup = channel, setup
        self._thread = threading.get_ident()
        self._progress = Progress()
        self._census = Census()
        self._models = Models()
        self._loose = LooseTensors(self._census, self._models)
        self._recorder = Recorder(self._progress, channel)
        self._dropout = Dropout(self._progress, self._recorder.outermost_inputs, unapplied=setup.reference_ranks > 0)
        self._scaling = LossScaling(self._progress)
        self._steps = StepRecorder(self._progress) if channel.launch == SUBJECT else None
        self._optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        self._updates = 0
        self._coin: torch.Tensor | None = None
        self._finished = self._intercepts = self._has_stepped = self._received_after_backward = False
        self._earlier_roots: list[weakref.ref[nn.Module]] = []
        self._forget_models()

        wrap(nn.Module, "__call__", self._call_module)
        wrap(torch.autograd, "backward", self._go_backward)
        wrap(torch.autograd, "grad", self._take_gradients)
        wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)
        wrap(_private.DDPJoinHook, "main_hook", self._shadow_step)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        if channel.launch == SUBJECT:
            # Seeing every op has a price, which a script without DTensors need not pay.
            wrap(DeviceMesh, "__init__", self._make_mesh)
        else:
            self._intercept()

    def _forget_models(self) -> None:
        self._models.clear()
        #: By the id of a module that they keep alive.
        self._names: dict[int, tuple[Model, str]] = {}
        # The weights whose gradient an optimizer has taken since the last backward pass.
        self._stepped: set[Watched] = set()
        # Those that `autograd.grad` was given. Their latest gradient may explain an update, but is no result.
        self._differentiated: set[Watched] = set()

    # What the host of the rank calls.

    def position(self) -> Position:
        return self._progress.position()

    def communicates(self, ranks: tuple[int, ...], call: str, tensor: Any) -> Position:
        progress, period = self._progress, self._progress.period
        progress.collectives += 1
        if "reduce" in call:
            period.groups.add(tuple(sorted(ranks)))
            period.reductions += 1
        period.sends |= any(word in call for word in ("send", "recv", "all_to_all"))
        period.communicates_in_forward |= bool(progress.modules) and "broadcast" not in call
        self._received_after_backward |= progress.period.went_backward and call in ("broadcast", "recv", "all_gather")
        if progress.trains and tensor is not None:
            progress.note_dtype(tensor.dtype)
        if call == "recv":
            self._loose.receives(tensor)
        return progress.position()

    def flush(self) -> None:
        if self._steps and self._steps.steps:
            steps, self._steps.steps = self._steps.steps, []
            self._channel.tell(steps)

    def finish(self, stopped: bool = False) -> None:
        if not self._finished:
            self._finished = True
            self._notice_update_by_hand()
            self._progress.period.is_last, self._progress.period.stopped = True, stopped
            self._send_period()

    # Ops.

    def _make_mesh(self, original: Any, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self._intercept()

    def _intercept(self) -> None:
        if not self._intercepts:
            self._intercepts = True
            _private.intercept_from_now_on(self._run_op)

    def _run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        def run() -> tuple[Any, bool]:
            if torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ()):
                return op(*args, **kwargs), False
            state = torch.get_rng_state()
            result = op(*args, **kwargs)
            return result, kwargs.get("generator") is not None or not torch.equal(state, torch.get_rng_state())

        if self._steps:
            return self._steps.run(op, args, kwargs, run)
        result, drew = run()
        progress = self._progress
        if progress.trains or progress.modules:
            for tensor in tensors_in(result):
                progress.note_dtype(tensor.dtype)
        in_pass = progress.modules or (progress.trains and not progress.period.went_backward)
        matters = drew and not self._dropout.drawing and bool(in_pass or progress.optimizers_running)
        self._note_draw(op, args, result, matters)
        return result

    def _note_draw(self, op: Any, args: Any, result: Any, matters: bool) -> None:
        """Many models toss a coin to drop each layer even where the chance is 0, and that changes nothing."""
        aten, period = torch.ops.aten, self._progress.period
        coin, self._coin = self._coin, None
        if matters and not period.drew_at:
            period.drew_at = user_place()
            self._coin = result if op is aten.rand.default and result.numel() == 1 else None
        elif coin is not None and args and args[0] is coin:
            if op is aten.detach.default:
                self._coin = result
            elif op is aten.lt.Scalar and args[1] == 0:
                period.drew_at = None

    # Modules.

    def _is_off(self) -> bool:
        if self._finished or self._progress.paused or threading.get_ident() != self._thread:
            return True
        return _private.in_backward() or _private.is_traced()  # Checkpointing runs modules again in the backward pass.

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        self._progress.paused += 1
        try:
            yield
        finally:
            self._progress.paused -= 1

    def _call_module(self, original: Any, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        progress = self._progress
        # A pipeline stage puts an identity in the place of the modules of other stages.
        if self._is_off() or type(module) is nn.Identity:
            return original(module, *args, **kwargs)
        if _private.is_transformed():
            # As in a script that calls no module, the optimizer's tensors will count.
            self._end_period_without_modules()
            progress.trains = True
            return original(module, *args, **kwargs)
        if not progress.modules:
            if _is_dry_run(args, kwargs):
                with self._paused():
                    return original(module, *args, **kwargs)
            self._begin_pass(module)
        model, name = self._names.get(id(module), (None, f"<{type(module).__name__}>"))
        index = model.index if model else -1
        if model:
            model.ran.add(id(module))
        # The outermost of several wrappers stands for all, and a module made on the spot for none.
        is_recorded = self._setup.reference_ranks > 0 or not progress.modules
        is_recorded = is_recorded and not self._recorder.is_inside(index, name) and bool(model or not progress.modules)
        progress.modules.append(name if model else None)
        progress.mark_origin(user_place())
        try:
            if not is_recorded:
                return original(module, *args, **kwargs)
            return self._recorder.run(module, index, name, lambda: original(module, *args, **kwargs), args, kwargs)
        finally:
            progress.modules.pop()
            progress.mark_origin(user_place())

    def _begin_pass(self, module: nn.Module) -> None:
        progress, trains = self._progress, torch.is_grad_enabled()
        model = self._names[id(module)][0] if id(module) in self._names else None
        if model is None:
            found = Model(self._census.root_of(module), 0)
            known = {id(tensor) for other in self._models for tensor in other.parameters()}
            is_part = all(id(tensor) in known for tensor in found.parameters())
            if not found.parameters() or (is_part and not trains):
                return
        if trains:
            self._notice_update_by_hand()
        # An evaluation of what was just trained still belongs to the period, as it may run on one rank alone.
        if progress.period.updated_at and (trains or model is None or not model.trains):
            self._end_period()
            model = None
        elif model is None and is_part:
            return
        if model is None:
            model = self._add_model(self._census.root_of(module))
        elif trains and not model.trains:
            self._reopen(model)
        model.trains |= trains
        progress.trains |= trains
        if trains:
            self._watch_loose(self._loose.before_pass())

    def _add_model(self, root: nn.Module) -> Model:
        model = Model(root, sum(bool(model.modules) for model in self._models))
        self._models.append(model)
        for name, member in model.modules:
            self._names.setdefault(id(member), (model, name))
        self._open(model)
        return model

    def _open(self, model: Model) -> None:
        # The twin is mostly stopped here, so it copies nothing until it has its answer.
        adoption = self._ask(Opening(model.index, [])) if self._channel.launch == NUDGED else None
        unreadable, empty = model.read_weights()
        self._progress.period.unchecked.update((name, NO_VALUES) for name in unreadable)
        self._progress.period.empty.update(empty)
        self._adopt(model, adoption)

    def _reopen(self, model: Model) -> None:
        """Weights may have been set since a first evaluation, which then says nothing."""
        earlier = {weight.record.name: weight.record.before.local for weight in model.weights}
        self._open(model)
        with _private.unseen():
            records = [weight.record for weight in model.weights if weight.record.name in earlier]
            if self._channel.launch == SUBJECT and not all(earlier[r.name].equal(r.before.local) for r in records):
                for call in self._progress.period.calls:
                    call.outputs = {}

    def _ask(self, opening: Opening) -> Adoption:
        adoption: Adoption = self._channel.ask(opening)
        if adoption.stop:
            self._finished = True
            self._channel.stop()
        return adoption

    def _adopt(self, model: Model, adoption: Adoption | None = None) -> None:
        launch = self._channel.launch
        if launch == SUBJECT:
            return
        records = [weight.record for weight in model.weights]
        adoption = adoption or self._ask(Opening(model.index, records if launch == REFERENCE else []))
        self._scaling.to_follow = adoption.skips
        for position, weight in enumerate(model.weights):
            local = _private.local_of(weight.tensor)
            with _private.unseen():
                value = adoption.values.get(position, weight.record.before.local)
                if local is None or value.shape != local.shape or local.layout != torch.strided:
                    continue
                if launch == NUDGED and not weight.record.is_buffer:
                    value = nudged(value, adoption.nudge)
                if not value.equal(weight.record.before.local):
                    with torch.inference_mode(local.is_inference()):
                        local.data.copy_(value)
                    weight.record.before.local = value

    # Updates.

    def _optimized(self) -> set[int]:
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        return {id(tensor) for group in groups for tensor in group["params"]}

    def _go_backward(self, original: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_off():
            return original(tensors, *args, **kwargs)
        self._end_period_without_modules()
        result = original(tensors, *args, **kwargs)
        self._progress.trains = self._progress.period.went_backward = True
        self._stepped.clear()
        held = self._optimized()
        self._watch_loose(self._loose.after_backward(lambda: leaves_behind(tensors_in(tensors)), held))
        self._scaling.count_overflow(weight.tensor for weight in self._models.weights())
        # Of a weight that no optimizer holds, the gradient may be gone by the time of the update.
        for weight in self._models.weights():
            weight.record.used |= weight.tensor.is_leaf and weight.tensor.grad is not None
            if id(weight.tensor) not in held or self._progress.optimizers_running:
                weight.take_gradient(self._channel, is_final=False)
        return result

    def _take_gradients(self, original: Any, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """By `autograd.grad`. It is a backward pass if weights are among its inputs, and no optimizer is to step."""
        if self._is_off() or _private.is_transformed():
            return original(outputs, inputs, *args, **kwargs)
        inputs = inputs if isinstance(inputs, (torch.Tensor, tuple, dict)) else tuple(inputs)
        if leaves := [tensor for tensor in tensors_in(inputs) if tensor.is_leaf]:
            self._end_period_without_modules()
        result = original(outputs, inputs, *args, **kwargs)
        self._watch_loose(self._loose.after_backward(lambda: leaves, self._optimized()))
        results = result.values() if isinstance(result, dict) else result
        gradients = {id(tensor): gradient for tensor, gradient in zip(tensors_in(inputs), results)}
        for weight in () if self._optimizers else self._models.weights():
            if (gradient := gradients.get(id(weight.tensor))) is not None:
                self._progress.trains = self._progress.period.went_backward = weight.record.used = True
                weight.keep_gradient(self._channel, gradient)
                self._differentiated.add(weight)
        return result

    def _shadow_step(self, original: Any, hook: Any) -> None:
        self._progress.period.has_joined = True
        original(hook)

    def _make_optimizer(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        self._optimizers.add(optimizer)

    def _before_step(self, optimizer: Any, *_: Any) -> None:
        progress = self._progress
        progress.optimizers_running += 1
        is_stock = type(optimizer).__module__.startswith(("torch.optim.", "torch.distributed.optim.zero"))
        is_inner = progress.optimizers_running > 1
        if (
            (is_inner and not is_stock)
            or not progress.trains
            or self._finished
            or _private.scaler_hint(optimizer, "found_inf")
        ):
            return
        groups = {id(tensor): (tensor, group) for group in optimizer.param_groups for tensor in group["params"]}
        # A generator runs before its critic's step, and takes its own step a period later.
        for root in (earlier() for earlier in self._earlier_roots):
            stepped = () if root is None or id(root) in self._names else root.parameters()
            if any(id(tensor) in groups and tensor.grad is not None for tensor in stepped):
                self._add_model(root).trains = True
        if not is_inner:
            self._watch_loose(self._loose.before_step([tensor for tensor, _ in groups.values()]))
        for weight in self._models.weights():
            if is_inner:  # A container of optimizers has handed the gradient on.
                if id(weight.tensor) not in groups or weight.record.gradient_is_final:
                    continue
            elif weight in self._stepped or (id(weight.tensor) not in groups and weight.record.optimizer):
                continue
            is_held = id(weight.tensor) in groups
            scale = _private.scaler_hint(optimizer, "grad_scale") if is_held else None
            weight.take_gradient(self._channel, is_final=is_stock and is_held, scale=scale)
            if is_held:
                self._stepped.add(weight)
                rate = groups[id(weight.tensor)][1].get("lr")
                weight.record.optimizer = type(optimizer).__name__
                weight.record.rate = float(rate) if isinstance(rate, (int, float, torch.Tensor)) else None

    def _watch_loose(self, model: Model) -> None:
        if model.weights:
            self._models.append(model)
            self._adopt(model)

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        progress = self._progress
        progress.optimizers_running -= 1
        # Libraries step an optimizer on dummies to create its state, before any pass.
        if progress.optimizers_running == 0 and progress.trains and not _private.scaler_hint(optimizer, "found_inf"):
            progress.period.updated_at = progress.period.updated_at or user_place()
            progress.epoch += 1
            self._has_stepped = True

    def _notice_update_by_hand(self) -> None:
        progress = self._progress
        # A worker may build an optimizer, and yet get its weights from the one rank that steps.
        is_served = self._received_after_backward and not self._has_stepped
        if (self._optimizers and not is_served) or not progress.period.went_backward or progress.period.updated_at:
            return
        for weight in self._models.weights():
            if not weight.record.is_buffer and weight.has_changed():
                progress.period.updated_at = None, None
                progress.epoch += 1
                return

    def _end_period_without_modules(self) -> None:
        if not self._models.have_modules:
            self._notice_update_by_hand()
            if self._progress.period.updated_at:
                self._end_period()

    def _end_period(self) -> None:
        self._updates += 1
        if self._updates == self._setup.steps:
            self.finish(stopped=True)
            self._channel.stop()
        self._send_period()
        self._progress.next_period()
        self._recorder.clear()
        self._earlier_roots = [weakref.ref(model.modules[0][1]) for model in self._models if model.modules]
        self._forget_models()

    def _send_period(self) -> None:
        period = self._progress.period
        period.epoch = self._progress.epoch
        for model in self._models:
            model.refresh()
            for weight in self._loose.weights_among(model.weights) if model.is_guess else model.weights:
                period.weights.append(self._close(weight, model))
        self.flush()
        # The judge holds back a launch that runs ahead, so that periods do not pile up.
        if self._channel.launch == SUBJECT and not period.is_last:
            self._channel.ask(period)
        else:
            self._channel.tell(period)

    def _close(self, weight: Watched, model: Model) -> Weight:
        record = weight.record
        if not self._progress.period.updated_at:
            record.gradient = None if weight in self._differentiated else record.gradient
            weight.take_gradient(self._channel, is_final=False)
        record.after = copy_of(weight.tensor, sent_at_once=True)
        is_idle = weight.tensor.requires_grad and self._progress.period.went_backward
        record.used |= bool(record.gradient) or (not is_idle and any(id(one) in model.ran for one, _ in weight.owners))
        return record


def _is_dry_run(args: Any, kwargs: Any) -> bool:
    is_meta = any(tensor.is_meta for tensor in tensors_in((args, kwargs)))
    return is_meta or any(frame.f_code.co_name in _private.DRY_RUNS for frame, _ in traceback.walk_stack(None))
