"""Checkpoints of the 2019 code. Only ``model.pt`` is read, as weights only; ``metadata.pkl`` is a pickle."""

import logging
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from cswm_data.buffer import Buffer
from cswm_data.importers.config import ImportConfig
from cswm_data.limits import require_plausible
from cswm_envs.errors import InputError
from cswm_envs.spec import DEEPEST_STACK, ActionSpec
from cswm_rl.models.spec import ActionMode
from cswm_rl.models.world_model import new_model
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import FORMAT_VERSION, WEIGHTS, DataSource, RunRecord, write_record
from cswm_rl.runs.seen import Seen
from cswm_rl.runs.tensor_files import write_tensors
from cswm_rl.training.presets import PRESETS

log = logging.getLogger(__name__)

EXTRACTOR_OF_KERNEL: dict[int, str] = {10: "small", 9: "medium", 3: "large"}


def our_name(theirs: str) -> str:
    name = re.sub(r"obj_extractor\.cnn(\d)", lambda found: f"encoder.convolutions.{int(found[1]) - 1}", theirs)
    name = re.sub(r"obj_extractor\.ln(\d)", lambda found: f"encoder.norms.{int(found[1]) - 1}", name)
    for layer, place in {"fc1": 0, "fc2": 2, "ln": 3, "fc3": 5}.items():
        name = name.replace(f"obj_encoder.{layer}", f"encoder.mlp.{place}")
    return name.replace("transition_model", "transition").replace("_mlp", "")


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_plausible(sum(member.file_size for member in archive.infolist()), path.stat().st_size, path)
                if member := archive.testzip():  # torch.load does not test the checksums.
                    raise InputError(f"{path} is damaged: the checksum of {member} is wrong. Restore it.")
        weights = torch.load(path, "cpu", weights_only=True)
        require_plausible(sum(tensor.nbytes for tensor in weights.values()), path.stat().st_size, path)
        return {our_name(name.removeprefix("module.")): tensor for name, tensor in weights.items()}
    except (InputError, PermissionError):
        raise
    except Exception as error:  # An unpickler can raise nearly anything.
        raise InputError(
            f"{path} is damaged, or holds more than weights ({type(error).__name__}). Give the model.pt that the "
            "2019 code wrote."
        ) from error


def _require_factored(width: int, slots: int, actions: ActionSpec, path: Path) -> None:
    """The weights have one shape either way. Factored actions run past a slot's share, and copied ones cannot."""
    if width and slots > 1 and actions.kind == "discrete" and actions.size <= width:
        raise InputError(
            f"Each slot of {path} takes {width} actions, and the buffer has {actions.size}. The weights do not show "
            "how it was trained. Give --copy-action if it was with that flag, and else --factored-action."
        )


def _infer(weights: dict[str, Tensor], buffer: Buffer, config: ImportConfig, path: Path) -> tuple[Recipe, ActionSpec]:
    try:
        kernels = [weights[name].shape for name in sorted(weights) if re.search(r"convolutions\.\d\.weight", name)]
        (_, channels, kernel, _), slots = kernels[0], kernels[-1][0]
        encoder, (size, hidden) = EXTRACTOR_OF_KERNEL[kernel], weights["encoder.mlp.5.weight"].shape
        width = weights["transition.node.0.weight"].shape[1] - hidden - size
    except (IndexError, KeyError, ValueError) as error:
        raise InputError(f"{path} does not hold the weights of a 2019 C-SWM.") from error
    info = buffer.info
    depth, rest = divmod(channels, info.small_observation.frame_shape[0])
    if rest or depth > DEEPEST_STACK:
        raise InputError(f"{path} takes {channels} channels, which no stack of the frames in {buffer.path} has.")
    copied = config.copy_action
    if not (copied or config.factored_action):
        _require_factored(width, slots, info.actions, path)
    mode: ActionMode = "ignored" if not width else "copied" if copied else "factored"
    actions = ActionSpec("discrete", width * (1 if copied else slots)) if width else info.actions
    if width and not (info.actions.kind == "discrete" and info.actions.size <= actions.size):
        raise InputError(
            f"With its actions {mode}, {path} takes {actions}, but {buffer.path} has {info.actions}. Check "
            "--copy-action, and --num-actions in the buffer's import."
        )
    paper = PRESETS["paper"]
    order = info.paper_stack.order if info.paper_stack else paper.stack_order
    sizes = replace(paper, encoder=encoder, num_objects=slots, embedding_dim=size, hidden_dim=hidden)
    return replace(sizes, action_mode=mode, stack=depth, stack_order=order, epochs=None), actions


def import_checkpoint(path: Path, buffer: Buffer, config: ImportConfig, folder: Path, data_path: Path) -> None:
    """Writes a run that counts every episode of the buffer, which will lie at ``data_path``, as held out."""
    weights, out = _read_weights(path), config.out or folder
    recipe, actions = _infer(weights, buffer, config, path)
    source, info = DataSource.of(buffer, out, list(range(len(buffer))), data_path), buffer.info
    record = RunRecord(FORMAT_VERSION, "paper", recipe, info.small_observation, actions, info.env, [source], {}, True)
    model = new_model(record.model_spec, recipe.seed)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()
        raise InputError(
            f"{path} does not fit the {info.small_observation.frame_shape} frames of {buffer.path}: {problem}"
        ) from error
    write_record(folder, record)
    write_tensors(folder / WEIGHTS, model.state_dict())
    Seen.unknown().write(folder)
    log.info(
        "%s is a 2019 model with the %s extractor, %d slots of %d numbers, a %s, and its actions %s.",
        *(path, recipe.encoder, recipe.num_objects, recipe.embedding_dim, recipe.stacking, recipe.action_mode),
    )
