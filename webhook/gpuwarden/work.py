"""Counts the work of a review in steps, so that no object and no cluster can make one slow.

Code whose work grows with both the object and the cluster, or with the launches in the object, calls `spend` before it
does that work. A step is about one test of one label. The count depends on nothing but the object, the policy and the
facts: never on a clock, nor on what a cache holds. Outside a review nothing is counted.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from typing import Generic, TypeVar

from gpuwarden import limits

T = TypeVar("T")
STEPS_TO_SPELL = 100  # to tell whether one name is a slip for another


class OutOfSteps(BaseException):
    """The running rule cannot finish. It is no Exception, so that nothing can take it for a crash and carry on."""


class Meter:
    """The steps taken within a `with` block. Advice has its own allowance, so that it can never cause a refusal."""

    __slots__ = ("_token", "advising", "deciding", "is_bounded", "is_deciding", "paid")

    def __init__(self, *, is_bounded: bool = True) -> None:
        self.is_bounded = is_bounded
        self.advising = self.deciding = 0  # the steps taken so far by each sort of rule
        self.is_deciding = True  # the running rule may refuse or fix
        self.paid: set[object] = set()  # the results of `counted_cache` whose steps have been counted

    def __enter__(self) -> "Meter":
        self._token = _METER.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _METER.reset(self._token)


_METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


def spend(steps: int) -> None:
    """Counts work that is about to be done. Raises OutOfSteps once the running rule's allowance is used up."""
    if (meter := _METER.get()) is None:
        return
    if meter.is_deciding:
        meter.deciding += steps
        is_over = meter.deciding > limits.MAX_STEPS
    else:
        meter.advising += steps
        is_over = meter.advising > limits.MAX_ADVICE_STEPS
    if is_over and meter.is_bounded:
        raise OutOfSteps


def must_finish() -> None:
    """Marks the running rule as one that may refuse, though its mode only warns."""
    if meter := _METER.get():
        meter.is_deciding = True


class _Result(Generic[T]):
    __slots__ = ("steps", "value")

    def __init__(self, value: T, steps: int) -> None:
        self.value, self.steps = value, steps


def counted_cache(work_out: Callable[..., T], size: int) -> Callable[..., T]:
    """As `lru_cache`, for a function that spends. Each review pays once for a result, whether or not it was cached."""

    @lru_cache(maxsize=size)
    def measured(*arguments: Hashable) -> _Result[T]:
        with Meter(is_bounded=False) as meter:
            return _Result(work_out(*arguments), meter.deciding)

    def cached(*arguments: Hashable) -> T:
        spend(1)  # with no steps left, nothing more is worked out
        result = measured(*arguments)
        if (meter := _METER.get()) and result not in meter.paid:
            spend(result.steps)
            meter.paid.add(result)
        return result.value

    return cached
