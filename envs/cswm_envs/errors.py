"""Failures that the command line reports in a few lines, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CswmError(Exception):
    """A failure whose message names its cause and a remedy."""


class InputError(CswmError, ValueError):
    """An option, name or file that cannot be used as given."""


@contextmanager
def blaming_env(name: str) -> Iterator[None]:
    try:
        yield
    except CswmError:
        raise
    except Exception as error:
        raise CswmError(f"Playing {name} raised {type(error).__name__}: {error}") from error


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known names, or nothing if none is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(typed.lower(), by_lower_case, n=3)
    return f" Did you mean {' or '.join(by_lower_case[name] for name in close)}?" if close else ""
