"""The run folder: its record, its weights, and loading a model from it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from cswm_data.files import replacing
from cswm_data.schema import from_json, to_json
from cswm_envs.errors import InputError
from cswm_envs.spec import ActionSpec, EnvSettings, ObservationSpec
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel
from cswm_rl.training.config import PresetName
from cswm_rl.training.presets import Recipe

FORMAT_VERSION = 1
RECORD = "config.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SEEN = "seen.safetensors"
EVENTS = "tensorboard"


@dataclass(frozen=True)
class DataSource:
    path: Path
    from_run: Path
    """The same path from the run's folder, for when the two are moved together."""
    digest: str
    held_out: list[int]


@dataclass(frozen=True)
class RunRecord:
    """The contents of ``config.json``."""

    format_version: int
    preset: PresetName
    recipe: Recipe
    observation: ObservationSpec
    actions: ActionSpec
    env: EnvSettings | None
    data: list[DataSource]
    versions: dict[str, str]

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
    content = path.read_bytes()
    if (version := msgspec.json.decode(content)["format_version"]) != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade cswm-rl."
        )
    return from_json(RunRecord, content, str(path))


def write_record(folder: Path, record: RunRecord) -> None:
    with replacing(folder / RECORD) as temporary:
        temporary.write_text(to_json(record) + "\n", encoding="utf-8")


def clear_run(folder: Path) -> None:
    """Removes what training wrote, except the record, and leaves the user's own files."""
    for name in (WEIGHTS, CHECKPOINT, SEEN):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / EVENTS, ignore_errors=True)


def tensor_bytes(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(tensor_bytes(tensors))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged: {error}. Restore it, or train again.") from error


def new_model(spec: ModelSpec, seed: int) -> WorldModel:
    """A model with initial weights, which leaves the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return WorldModel(spec)


def load(folder: str | Path, device: Any = "cpu") -> WorldModel:
    """A run's model, in eval mode and frozen. Call ``requires_grad_()`` on it to train it further."""
    record, path = read_record(folder), Path(folder, WEIGHTS)
    if not path.exists():
        raise InputError(
            f"{folder} has no {WEIGHTS}: training has not finished. Run cswm-train --resume --out {folder}."
        )
    model = new_model(record.model_spec, record.recipe.seed)
    try:
        model.load_state_dict(read_tensors(path))
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the model in {RECORD}. Restore both from the same run.") from error
    return model.to(device).eval().requires_grad_(False)
