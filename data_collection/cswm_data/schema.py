"""Typed dataclasses to and from plain data, for options, config files and stored metadata."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cswm_envs.errors import InputError, did_you_mean

T = TypeVar("T")


def _from_python(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return Path(value).as_posix()
    if hasattr(value, "tolist"):  # Callers pass NumPy numbers, such as seeds from arange.
        return value.tolist()
    raise InputError(f"{value!r} cannot be stored as JSON. Use numbers, text, lists and dicts.")


def to_plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_from_python)


def to_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(to_plain(value))).decode()


def as_stored(value: Any) -> Any:
    """A dataclass as reading its JSON would give it: with lists for tuples, and with every default."""
    return msgspec.json.decode(to_json(asdict(value)))


def from_plain(kind: type[T], plain: Any, source: str) -> T:
    """Builds a dataclass, or says which key of ``source`` is unknown, of the wrong type or out of range."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for key in plain if isinstance(plain, Mapping) else ():
        if key not in known:
            raise InputError(f"{source}: unknown key {key!r}.{did_you_mean(key, known)}")
    try:
        return msgspec.convert(plain, kind, dec_hook=lambda path_type, text: path_type(text))
    except msgspec.ValidationError as error:
        problem = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error)).replace("`", "")
        raise InputError(f"{source}: {problem}.") from error


def from_json(kind: type[T], text: str | bytes, source: str) -> T:
    try:
        return from_plain(kind, msgspec.json.decode(text), source)
    except msgspec.DecodeError as error:
        raise InputError(f"{source} is damaged: {error}.") from error


def checked(options: T) -> T:
    """A copy of an options dataclass with its types and ranges checked, and text turned into paths."""
    return from_plain(type(options), to_plain(options), "Invalid option")


def differences(first: Any, second: Any) -> list[str]:
    """The fields in which two dataclasses of one type differ, each with both values."""

    def walk(name: str, ours: Any, theirs: Any) -> list[str]:
        if isinstance(ours, dict) and isinstance(theirs, dict):
            return [line for key in ours | theirs for line in walk(key, ours.get(key), theirs.get(key))]
        return [] if ours == theirs else [f"{name} was {ours}, now {theirs}"]

    # msgspec leaves out defaults that an older file did not store.
    return walk("", to_plain(asdict(first)), to_plain(asdict(second)))
