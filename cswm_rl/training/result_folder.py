"""The folder of a long verb that starts from a run: its options while it works, and then its result."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from cswm_data.files import is_empty, replacing, require_resume_or_overwrite, sole_writer
from cswm_data.schema import to_json, to_plain
from cswm_envs.errors import InputError
from cswm_rl.training.run_folder import WEIGHTS, load

SOURCE = "run_weights"
WITHOUT_BEARING = ("run", "out", "workers", "device", "resume", "overwrite")


class _Record(msgspec.Struct):
    options: dict[str, Any]
    result: dict[str, Any] = {}


def _read_record(folder: Path, verb: str) -> _Record | None:
    try:
        return msgspec.json.decode((folder / f"{verb}.json").read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return None


def _weights_hash(run: Path) -> str:
    return xxhash.xxh3_64_hexdigest((run / WEIGHTS).read_bytes())


def was_made_from(folder: Path, verb: str, run: Path) -> bool:
    return bool((stored := _read_record(folder, verb)) and stored.options.get(SOURCE) == _weights_hash(run))


class ResultFolder:
    """``products`` are the patterns of the files that the verb writes. Any others are the user's, and stay."""

    def __init__(self, path: Path, verb: str, config: Any, products: Sequence[str]) -> None:
        require_resume_or_overwrite(config.resume, config.overwrite)
        self._path, self._verb, self._config, self._products = path, verb, config, products
        if any(config.run.resolve().is_relative_to(product.resolve()) for product in self._existing_products()):
            raise InputError(f"{config.run} is part of the result in {path}, and would be replaced. Change --out.")
        load(config.run)  # A damaged run is refused before anything is removed.
        self._options = {name: value for name, value in to_plain(asdict(config)).items() if name not in WITHOUT_BEARING}
        self._options[SOURCE] = _weights_hash(config.run)
        self.result: dict[str, Any] = {}
        self._earlier_work()

    def _existing_products(self) -> list[Path]:
        return [found for pattern in self._products for found in self._path.glob(pattern)]

    def _earlier_work(self) -> _Record | None:
        path, stored = self._path, _read_record(self._path, self._verb)
        if not stored:
            if not is_empty(path):
                raise InputError(
                    f"{path} exists and was not written by cswm {self._verb}, so it is left alone. "
                    "Choose another --out."
                )
            return None
        if self._config.overwrite:
            return None
        if not self._config.resume:
            unfinished = "" if stored.result else " continue it with --resume,"
            raise InputError(f"{path} already holds an agent. Choose another --out,{unfinished} or use --overwrite.")
        if changed := [
            f"{name} was {stored.options.get(name)}, now {value}"
            for name, value in self._options.items()
            if stored.options.get(name) != value
        ]:
            raise InputError(f"Cannot resume {path} with other options: {'; '.join(changed)}.")
        return stored

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the folder. ``result`` is then that of an earlier start, if one finished."""
        with sole_writer(self._path, self._path):
            if stored := self._earlier_work():
                self.result = stored.result
            else:
                for product in self._existing_products():
                    shutil.rmtree(product) if product.is_dir() else product.unlink()
                self.finish({})
            yield

    def finish(self, result: dict[str, Any]) -> None:
        self.result = result
        with replacing(self._path / f"{self._verb}.json") as temporary:
            temporary.write_text(to_json(_Record(self._options, result)) + "\n", encoding="utf-8")
