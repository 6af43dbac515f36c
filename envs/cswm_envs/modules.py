"""Importing the module in ``module:id`` or ``module:Class``.

Importing runs code, so a name that a stored file gives is imported only if this user has once typed it.
"""

import importlib
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from cswm_envs.errors import InputError


def _marker(module: str) -> Path:
    return platformdirs.user_cache_path("cswm-rl") / "env-modules" / module.encode().hex()


def import_named_module(module: str, purpose: str, typed: bool) -> None:
    if not (typed or module in sys.modules or _marker(module).exists()):
        raise InputError(
            f"The module {module!r} is needed for {purpose}, and a stored name is not enough to run code. "
            f"If you trust it, write `import {module}` first."
        )
    try:
        importlib.import_module(module)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot import {module!r} for {purpose}: {error}. Install it, or put it on PYTHONPATH."
        ) from error
    if typed:
        with suppress(OSError):  # Without a writable cache, the user imports it by hand.
            _marker(module).parent.mkdir(parents=True, exist_ok=True)
            _marker(module).touch()
