"""A fingerprint of a user's modules, so that an edit to one is a change of settings."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

import xxhash

OWN_PACKAGES = ("cswm_rl", "cswm_data", "cswm_envs")
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _source_file(module: str) -> Path | None:
    """Found without running any of it."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    spec, places = None, None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, places)):
            return None
        places = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin else None


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    yield package
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # Importing it will say where.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def source_fingerprint(modules: Iterable[str]) -> str:
    """Of the modules, and of all that they import from their own packages or from outside the installed libraries."""
    waiting = set(modules)
    packages, met, digests = {name.partition(".")[0] for name in waiting}, set(waiting), {}
    while waiting:
        name = waiting.pop()
        package, file = name.partition(".")[0], _source_file(name) if name else None
        if not (file and file.is_file()) or package in OWN_PACKAGES:
            continue
        if package in packages or not str(file).startswith(INSTALLED):
            digests[name] = xxhash.xxh3_64_hexdigest(file.read_bytes())
            if file.suffix == ".py":
                waiting |= (new := set(_imports(name, file)) - met)
                met |= new
    return xxhash.xxh3_64_hexdigest(repr(sorted(digests.items())).encode())
