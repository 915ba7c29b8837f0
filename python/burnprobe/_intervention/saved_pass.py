"""A pass of a model that is saved, so that later passes over its batch begin at the edited layer.

Nothing is assumed of the architecture. A module that ended before the edit gives again what it gave. After the edit, a
linear layer works only on the tokens whose input has changed, which in a decoder spares all those before the edit.
A model may keep state that this misses, so the caller holds the result against a whole pass.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import update_wrapper
from typing import Any, NamedTuple

from torch import Tensor, nn

from burnprobe._models.hooks import replacing

Forward = Callable[..., Any]
# What is saved may take this many bytes, or a quarter as many as the weights if that is more. The rest is run again.
LEAST_ROOM = 2**29
# Where a larger share of the tokens has changed, picking them out saves nothing.
MOST_CHANGED = 0.9


class Call(NamedTuple):
    """One call of a module."""

    module: nn.Module
    output: Any = None
    """This is `None` if the call is to be run again."""
    given: Tensor | None = None
    """A linear layer after the edit keeps its input too."""
    size: int = 0


class SavedPass:
    """One pass runs under `recording`, with `note_visit` at each layer. Any number may then run under `replaying`.

    `unpadded` flags the [item, token] places that matter, if the model is known to ignore the others.
    """

    def __init__(self, model: nn.Module, unpadded: Tensor | None = None) -> None:
        self._model, self._unpadded = model, unpadded
        self._room = max(LEAST_ROOM, sum(weight.nbytes for weight in model.parameters()) // 4)
        self._calls: list[Call] = []
        self._visits = 0
        self._is_past_edit = False

    def note_visit(self, is_edited: bool) -> None:
        self._visits += 1
        self._is_past_edit |= is_edited

    @contextmanager
    def recording(self) -> Iterator[None]:
        with _wrapping(self._model.modules(), self._recorded):
            yield

    @contextmanager
    def replaying(self, *, by_token: bool) -> Iterator[None]:
        """Without `by_token`, all that follows the edit is run whole, as a gradient needs."""
        waiting: dict[nn.Module, deque[Call]] = defaultdict(deque)
        for call in self._calls:
            waiting[call.module].append(call if by_token or call.given is None else Call(call.module))

        def replayed(module: nn.Module, forward: Forward) -> Forward:
            def run(*args: Any, **kwargs: Any) -> Any:
                call = waiting[module].popleft() if waiting[module] else Call(module)
                if call.output is None:
                    return forward(*args, **kwargs)
                if call.given is None:
                    return _copied(call.output)
                return _where_changed(call, forward, self._unpadded, *args)

            return run

        helped = [module for module, calls in waiting.items() if any(call.output is not None for call in calls)]
        with _wrapping(helped, replayed):
            yield

    def _recorded(self, module: nn.Module, forward: Forward) -> Forward:
        def run(*args: Any, **kwargs: Any) -> Any:
            first, visits = len(self._calls), self._visits
            output = forward(*args, **kwargs)
            call = Call(module)
            if self._is_past_edit:
                if _is_linear(module) and len(args) == 1 and not kwargs and args[0].ndim > 2:
                    call = self._saved(module, output, args[0], len(self._calls))
            # An adapter expects to visit all of its layers, so a module that holds one must run.
            elif self._visits == visits:
                call = self._saved(module, output, None, first)
            self._calls.append(call)
            return output

        return run

    def _saved(self, module: nn.Module, output: Any, given: Tensor | None, first: int) -> Call:
        """If there is room, the call is saved in place of those from `first` on, which were inside it."""
        size = _size([output, given])
        room = self._room + sum(call.size for call in self._calls[first:])
        if output is None or size is None or size > room:
            return Call(module)
        del self._calls[first:]
        self._room = room - size
        return Call(module, _copied(output), _copied(given), size)


@contextmanager
def _wrapping(modules: Iterable[nn.Module], wrap: Callable[[nn.Module, Forward], Forward]) -> Iterator[None]:
    """A module's hooks still run around what stands in for its `forward`, which keeps its signature."""
    with ExitStack() as stack:
        for module in modules:
            wrapped = update_wrapper(wrap(module, module.forward), module.forward, updated=())
            stack.enter_context(replacing(module, "forward", wrapped))
        yield


def _is_linear(module: nn.Module) -> bool:
    """A subclass may mix its tokens, as quantising by a shared scale does. GPT-2's Conv1D is a linear layer too."""
    return type(module) is nn.Linear or type(module).__name__ == "Conv1D"


def _where_changed(call: Call, forward: Forward, unpadded: Tensor | None, given: Tensor) -> Any:
    if call.given is None or given.shape != call.given.shape:
        return forward(given)
    is_changed = (given != call.given).any(-1)
    if unpadded is not None and unpadded.shape == is_changed.shape:
        is_changed &= unpadded.to(is_changed.device)
    changed = int(is_changed.sum())
    if changed > MOST_CHANGED * is_changed.numel():
        return forward(given)
    output = call.output.clone()
    if changed:
        output[is_changed.to(output.device)] = forward(given[is_changed])
    return output


def _size(value: Any) -> int | None:
    """The bytes of a value that `_copied` can copy, and else `None`."""
    if isinstance(value, Tensor):
        return None if value.is_sparse or value.is_nested else value.nbytes
    if type(value) not in (tuple, list):
        return 0 if value is None else None
    sizes = [_size(part) for part in value]
    return None if None in sizes else sum(filter(None, sizes))


def _copied(value: Any) -> Any:
    """A model may change a tensor in place."""
    if isinstance(value, Tensor):
        return value.clone()
    return None if value is None else type(value)(map(_copied, value))
