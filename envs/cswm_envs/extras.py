"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from cswm_envs.errors import CswmError


def extra_library(name: str, purpose: str, extra: str = "formats") -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise CswmError(
            f"{purpose} needs the {name} package ({error}). Install cswm-rl with its {extra} or all extra."
        ) from error
