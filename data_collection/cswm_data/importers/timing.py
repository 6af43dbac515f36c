"""From frames that are shown at moments to steps of equal length."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil, inf
from typing import TypeVar

from cswm_data.limits import MOST_FRAMES, require_at_most
from cswm_envs.errors import InputError

T = TypeVar("T")

MOST_JITTER = 1.75  # The longest gap between frames over the shortest. A dropped frame doubles it.
HOLD_TOLERANCE = 0.35  # Of a step. GIF rounds a thirtieth of a second to 3 or 4 hundredths.
LONGEST_HOLD = 1000
EARLY = 0.25  # Of a step. Timestamps are rounded, so a frame that is this late still counts.


def _uneven(source: object, shortest: float, longest: float) -> InputError:
    return InputError(
        f"The frames of {source} have uneven durations, from {1000 * shortest:.0f} to {1000 * longest:.0f} ms, "
        "so a step has no one length. "
        "Give --fps to take steps at a fixed rate, or --every-frame to take each frame as one."
    )


def held_steps(durations: Sequence[float], source: object) -> list[int]:
    """The steps that each frame of an animation stands for. Its writer merges repeats into one longer frame."""
    step = min((seconds for seconds in durations if seconds > 0), default=1.0)
    counts = [max(1, round(seconds / step)) for seconds in durations]
    whole = all(abs(seconds / step - round(seconds / step)) <= HOLD_TOLERANCE for seconds in durations)
    if not whole or max(counts) > LONGEST_HOLD:
        raise _uneven(source, step, max(durations))
    return counts


def evenly_timed(timed: Iterable[tuple[float, T]], source: object) -> Iterator[T]:
    """The frames of a video. What happened in a gap is not known, so one is refused."""
    shortest, longest, last = inf, 0.0, None
    for moment, frame in timed:
        if last is not None and moment > last:
            shortest, longest = min(shortest, moment - last), max(longest, moment - last)
            if longest > MOST_JITTER * shortest:
                raise _uneven(source, shortest, longest)
        last = moment
        yield frame


def at_rate(timed: Iterable[tuple[float, T]], fps: float, source: object) -> Iterator[T]:
    """The frame that is showing at each step, up to the last one's start."""
    start, steps, showing = None, 0, list[T]()
    for moment, frame in timed:
        start = moment if start is None else start
        due = ceil((moment - start) * fps - EARLY)
        require_at_most(due, MOST_FRAMES, "frames", source)
        yield from showing * (due - steps)
        steps, showing = max(steps, due), [frame]
    yield from showing
