"""Command lines to option dataclasses, and results to standard output."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import field, fields, make_dataclass
from itertools import chain
from typing import Annotated, Any, TypeVar, get_args

import tyro

T = TypeVar("T")

NO_HINT = tyro.conf.arg(help_behavior_hint="")
JsonFlag = Annotated[bool, tyro.conf.FlagCreatePairsOff, tyro.conf.arg(help="Print one JSON object, not text.")]


def _takes_many(hint: Any) -> bool:
    return any(part is Ellipsis or _takes_many(part) for part in get_args(hint))


def _without_repeats(kind: type[Any], verb: str, arguments: Sequence[str]) -> list[str]:
    """The parser would keep a repeated flag's last value alone. Lists are joined, and two other values refused."""
    groups: list[list[str]] = [[]]
    for word in arguments:
        flag, equals, value = word.partition("=")
        if word.startswith("--"):
            groups.append([flag.replace("_", "-"), *[value] * bool(equals)])
        else:
            groups[-1].append(word)
    lists = {option.name.replace("_", "-") for option in fields(kind) if _takes_many(option.type)}
    merged: dict[str, list[str]] = {}
    for group in groups[1:]:
        name = group[0].removeprefix("--").removeprefix("no-")
        if (earlier := merged.setdefault(name, group)) is not group and name in lists:
            earlier += group[1:]
        elif earlier != group:
            print(
                f"cswm {verb}: {' '.join(earlier)} and {' '.join(group)} disagree. Give one of them.", file=sys.stderr
            )
            sys.exit(2)
    repeated = len(merged) < len(groups) - 1
    return [*groups[0], *chain(*merged.values())] if repeated else list(arguments)


def _parse(
    kind: type[Any], verb: str, arguments: Sequence[str], reports: bool, positional: str | None
) -> dict[str, Any]:
    shown: list[Any] = [("json", JsonFlag, field(default=False))] if reports else []
    for option in fields(kind):
        # The option's own text says what leaving it out means, which "default: None" would contradict.
        if option.name == positional:
            shown.append((option.name, Annotated[option.type, tyro.conf.Positional]))
        elif option.default is None or option.default == ():
            shown.append((option.name, Annotated[option.type, NO_HINT], option.default))
        elif option.default is False:
            shown.append((option.name, Annotated[bool, NO_HINT, tyro.conf.FlagCreatePairsOff], False))
    style: list[Any] = [tyro.conf.DisallowNone, *([tyro.conf.PositionalRequiredArgs] if reports else [])]
    parser = make_dataclass(kind.__name__, shown, bases=(kind,), frozen=True)
    words = _without_repeats(kind, verb, arguments)
    parsed: object = tyro.cli(parser, args=words, prog=f"cswm {verb}", description=kind.__doc__, config=style)
    return dict(vars(parsed))


def parse(kind: type[T], verb: str, arguments: Sequence[str], positional: str | None = None) -> T:
    return kind(**_parse(kind, verb, arguments, False, positional))


def report(
    kind: type[T],
    verb: str,
    arguments: Sequence[str],
    compute: Callable[[T], dict[str, Any]],
    as_text: Callable[[dict[str, Any]], str],
) -> dict[str, Any]:
    """Runs a verb that has a result, and prints that alone on standard output."""
    options = _parse(kind, verb, arguments, True, None)
    as_json = options.pop("json")
    with redirect_stdout(sys.stderr):
        result = compute(kind(**options))
    print(json.dumps(result, allow_nan=False) if as_json else as_text(result))
    return result
