"""Building a part. If its class has a dataclass named ``Options``, that is its second argument."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cswm_data.schema import as_stored, from_plain
from cswm_envs.errors import CswmError, InputError
from cswm_rl.parts.finding import find
from cswm_rl.parts.tables import PartKind, is_users


def _options(kind: PartKind, name: str, given: dict[str, Any]) -> Any:
    if is_dataclass(options := getattr(find(kind, name), "Options", None)) and isinstance(options, type):
        return from_plain(options, given, f"The options of the {kind} {name}")
    if given:
        raise InputError(f"The {kind} {name} has no options, and was given {', '.join(given)}. Leave them out.")
    return None


def all_options(kind: PartKind, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Checked, and with every default spelled out, so that a later change of one leaves stored runs as they were."""
    options = _options(kind, name, given)
    return dict(as_stored(options)) if options else {}


@contextmanager
def blaming_part(kind: PartKind, name: str) -> Iterator[None]:
    """An error in a user's part is told in a line, with its place."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CswmError) or not is_users(name):
            raise
        stem = name.partition(":")[0].rpartition(".")[2]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).stem == stem]
        place = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
        raise InputError(f"The {kind} {name} raised {type(error).__name__}{place}: {error}") from error


def build(kind: PartKind, name: str, argument: Any, given: dict[str, Any]) -> Any:
    options = _options(kind, name, given)
    with blaming_part(kind, name):
        return find(kind, name)(argument, *([options] if options else []))


def try_out(
    kind: PartKind, name: str, part: nn.Module, inputs: tuple[Tensor, ...], wanted: tuple[int | None, ...]
) -> Tensor:
    """Calls it once, which also gives lazy layers their shapes. None in ``wanted`` stands for any length."""
    with blaming_part(kind, name), torch.no_grad():
        output = part.eval()(*inputs)
    part.train()
    found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if not (
        isinstance(output, Tensor)
        and len(found) == len(wanted)
        and all(size in (None, got) for size, got in zip(wanted, found, strict=True))
    ):
        shapes, shown = (
            " and ".join(str(list(each.shape)) for each in inputs),
            ", ".join(str(size or "F") for size in wanted),
        )
        raise InputError(f"For {shapes}, the {kind} {name} must return a tensor of the shape [{shown}], not {found}.")
    return output
