"""A run's record, and the names of its files."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from cswm_data.buffer import Buffer
from cswm_data.episode import StepCounts
from cswm_data.files import replacing
from cswm_data.output import Kind
from cswm_data.schema import from_plain, to_json, to_plain
from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec, EnvSettings, ObservationSpec
from cswm_rl.data.trajectories import DEFAULT_MEMORY_GB, Trajectories
from cswm_rl.models.encoders.unrecorded import UNRECORDED_OPTIONS
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.units import ActionScale, RewardScale
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.tensor_files import CHECKSUM

FORMAT_VERSION = 2
RECORD = "config.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SEEN = "seen.safetensors"
CLASSES, IMAGES, NAMES = "classes.safetensors", "images.h5", "names.json"
EVENTS = "tensorboard"


@dataclass(frozen=True)
class DataSource:
    path: Path
    from_run: Path
    """The same path from the run's folder, for when the two are moved together."""
    digest: str
    held_out: list[int]
    transitions: int | None = None

    @classmethod
    def of(cls, buffer: Buffer, run: Path, held_out: list[int], final_path: Path | None = None) -> "DataSource":
        path = (final_path or buffer.path).resolve()
        from_run = Path(os.path.relpath(path, run.resolve())) if path.drive == run.resolve().drive else path
        return cls(path, from_run, buffer.digest, held_out, buffer.transitions)


@dataclass(frozen=True)
class RunRecord:
    """The contents of ``config.json``."""

    format_version: int
    preset: str
    recipe: Recipe
    observation: ObservationSpec
    actions: ActionSpec
    env: EnvSettings | None
    data: list[DataSource]
    versions: dict[str, str]
    imported: bool = False
    """Whether another program trained it, on data that is not known."""
    init: Path | None = None
    """The run whose weights it started from."""
    action_scale: ActionScale | None = None
    reward_scale: RewardScale = field(default_factory=RewardScale)
    real_steps: StepCounts = field(default_factory=dict)
    """Its own and its ancestors'. ``Run.real_steps`` knows older runs too."""
    part_sources: dict[str, str] = field(default_factory=dict)
    """A fingerprint of the code of each part that is the user's."""
    screen_size: tuple[int, int] | None = None

    def read(self, buffers: Sequence[Buffer], memory_gb: float = DEFAULT_MEMORY_GB) -> Trajectories:
        """Their episodes, as this run's model sees them."""
        return Trajectories(buffers, self.recipe.stacking, memory_gb, self.observation)

    @property
    def is_playable(self) -> bool:
        return self.env is not None and self.actions.kind != "none"

    @property
    def model_spec(self) -> ModelSpec:
        recipe, (channels, height, width) = self.recipe, self.observation.frame_shape
        return ModelSpec(
            (channels * recipe.stack, height, width),
            self.actions,
            recipe.encoder,
            recipe.transition,
            recipe.action_mode,
            recipe.num_objects,
            recipe.embedding_dim,
            recipe.hidden_dim,
            recipe.stack,
            recipe.memory,
            recipe.outcomes,
            recipe.looks,
            recipe.slot_attention,
            self.action_scale,
            recipe.encoder_options,
            recipe.transition_options,
            self.observation.palette,
            self.observation.crop or (self.screen_size and (0, self.screen_size[0], 0, self.screen_size[1])),
        )


def is_run(folder: Path) -> bool:
    """Whether the folder has a run's record, and not just some file of that name."""
    try:
        return {"format_version", "recipe"} <= set(msgspec.json.decode((folder / RECORD).read_bytes(), type=dict))
    except (OSError, msgspec.DecodeError):
        return False


def read_record(folder: str | Path) -> RunRecord:
    path = Path(folder, RECORD)
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {RECORD}. Give a folder that cswm-train wrote.")
    if not is_run(path.parent):
        raise InputError(f"{path} is damaged, or is not a run's record. Restore it, or train again.")
    content = msgspec.json.decode(path.read_bytes())
    if (version := content["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade cswm-rl."
        )
    if content.pop(CHECKSUM, None) != _record_checksum(content):
        raise InputError(f"{path} is damaged or was edited: its checksum does not match. Restore it, or train again.")
    record = from_plain(RunRecord, content, str(path))
    if "encoder_options" in content["recipe"]:
        return record
    options = UNRECORDED_OPTIONS.get(record.recipe.parts["encoder"], {})
    return replace(record, recipe=replace(record.recipe, encoder_options=options))


def _record_checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()


def write_record(folder: Path, record: RunRecord) -> None:
    content = to_plain(record)
    with replacing(folder / RECORD) as temporary:
        temporary.write_text(to_json(content | {CHECKSUM: _record_checksum(content)}) + "\n", encoding="utf-8")


def run_files(folder: Path) -> list[Path]:
    """What training wrote in the folder, and none of the user's own files."""
    if not is_run(folder):
        return []
    content, names = msgspec.json.decode((folder / RECORD).read_bytes()), [RECORD, WEIGHTS, CHECKPOINT, SEEN]
    with suppress(AttributeError, LookupError, TypeError):  # A record that was edited can still be replaced.
        if content["recipe"].get("similarity"):
            names += [CLASSES, *[IMAGES, NAMES] * (content["data"][0]["from_run"] == IMAGES)]
    events = (path for path in (folder / EVENTS).glob("*") if re.fullmatch(r"events.out.tfevents.\d+.\d+", path.name))
    return [*(folder / name for name in names), *events]


RUN = Kind("a run", RECORD, run_files, progress=(CHECKPOINT, WEIGHTS))
