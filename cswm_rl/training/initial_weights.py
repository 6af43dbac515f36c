"""``--init``: starting from the weights of another run."""

from dataclasses import replace
from pathlib import Path

from cswm_envs.errors import InputError
from cswm_rl.models.world_model import WorldModel
from cswm_rl.training.presets import Recipe
from cswm_rl.training.run_folder import RunRecord, load

ENCODER_FIELDS = (
    "encoder",
    "slot_attention",
    "num_objects",
    "looks",
    "embedding_dim",
    "hidden_dim",
    "stack",
    "stack_order",
)
TRANSITION_FIELDS = ("transition", "action_mode", "memory", "outcomes")


def with_shape_of(earlier: RunRecord, recipe: Recipe) -> Recipe:
    has_transition = "none" not in (earlier.recipe.transition, recipe.transition)
    names = ENCODER_FIELDS + TRANSITION_FIELDS * has_transition
    return replace(recipe, **{name: getattr(earlier.recipe, name) for name in names})


def start_from(run: Path, model: WorldModel) -> None:
    """Takes the encoder, and the transition too if the two models are of one kind."""
    earlier = load(run)
    try:
        if earlier.spec.observation_shape != model.spec.observation_shape:
            raise RuntimeError
        model.encoder.load_state_dict(earlier.encoder.state_dict())
    except RuntimeError as error:
        raise InputError(
            f"The encoder of {run} takes {earlier.spec.observation_shape} observations, and does not fit this model, "
            f"which takes {model.spec.observation_shape}. Use frames of its size, and leave out the encoder's options."
        ) from error
    if replace(earlier.spec, action_scale=model.spec.action_scale) == model.spec:
        model.load_state_dict(earlier.state_dict())
