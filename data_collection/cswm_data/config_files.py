"""TOML files of a verb's options."""

import json
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from cswm_data.schema import from_plain, to_plain
from cswm_envs.errors import InputError

T = TypeVar("T")
Table = dict[str, Any]

KEYWORDS = "algo_options"


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 TOML: {error}.") from error


def as_options(kind: type[Any], table: Table) -> Table:
    """Takes the forms that come naturally in TOML: one path for a list of them, and a table for JSON text."""
    options = dict(table)
    for option in (each for each in fields(kind) if each.name in table):
        if option.default == () and not isinstance(table[option.name], list | tuple):
            options[option.name] = [table[option.name]]
        elif option.default == "{}" and isinstance(table[option.name], dict):
            options[option.name] = json.dumps(table[option.name], default=str)
    return options


def read_options(kind: type[Any], path: Path) -> Table:
    """If the verb hands keywords on to another library, keys that it does not know are among those."""
    table, known = read_toml(path), {option.name for option in fields(kind)}
    options = {key.replace("-", "_"): value for key, value in table.items()}
    if len(options) < len(table) or "config" in options:
        raise InputError(f"{path} sets an option twice, or names another config file. Remove that line.")
    if KEYWORDS in known and isinstance(keywords := options.get(KEYWORDS, {}), dict):
        options[KEYWORDS] = {key: options.pop(key) for key in list(options) if key not in known} | keywords
    return as_options(kind, options)


def with_flags(kind: type[T], stored: Table, flags: Table, path: Path) -> T:
    """A flag displaces the file's option of its name, and those that ``kind.RIVALS`` says it excludes."""
    from_plain(kind, to_plain(flags) | stored, str(path))  # A mistake is one even where a flag hides it.
    groups = (("resume", "overwrite"), *getattr(kind, "RIVALS", ()))
    displaced = {name for group in groups if flags.keys() & group for name in group}
    options = {name: value for name, value in stored.items() if name not in displaced}
    for name, value in to_plain(flags).items():
        options[name] = options[name] | value if isinstance(options.get(name), dict) else value
    return from_plain(kind, options, str(path))
