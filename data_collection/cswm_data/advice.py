"""Fitting a message's advice to whoever reads it. Shared code names flags, and not every caller has them all."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cswm_envs.errors import InputError

FLAG = re.compile(r"(?<![\w/\\.'\"-])--([a-z][a-z0-9-]*)")
COMMAND = re.compile(r"\bcswm[- ](?!rl)[a-z]+\b")


def option_of(flag: str) -> str:
    return flag.removeprefix("no-").replace("-", "_")


def within_reach(message: str, options: Collection[str]) -> str:
    """Without the advice that needs other options. The cause comes first, and advice on another command stays."""
    cause, *rest = re.split(r"(?<=[.?])(?= [A-Z])", message)
    usable = (
        sentence
        for sentence in rest
        if COMMAND.search(sentence) or all(option_of(flag) in options for flag in FLAG.findall(sentence))
    )
    return cause + "".join(usable)


def as_keys(message: str) -> str:
    """For options that were given as Python keywords or in a file."""
    return FLAG.sub(lambda flag: option_of(flag[1]) + "=False" * flag[1].startswith("no-"), message)


@contextmanager
def advising_keys() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (as_keys(str(error)),)
        raise
