"""``--init``: starting from the weights of another run."""

from dataclasses import replace

from cswm_envs.errors import InputError
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.recipe import Recipe
from cswm_rl.runs.record import RunRecord
from cswm_rl.runs.run import Run

ENCODER_FIELDS = (
    "encoder",
    "slot_attention",
    "num_objects",
    "looks",
    "embedding_dim",
    "hidden_dim",
    "stack",
    "stack_order",
    "encoder_options",
)
TRANSITION_FIELDS = ("transition", "action_mode", "memory", "outcomes", "transition_options")


def with_shape_of(earlier: RunRecord, recipe: Recipe) -> Recipe:
    has_transition = "none" not in (earlier.recipe.transition, recipe.transition)
    names = ENCODER_FIELDS + TRANSITION_FIELDS * has_transition
    return replace(recipe, **{name: getattr(earlier.recipe, name) for name in names})


def start_from(run: Run, model: WorldModel) -> None:
    """Takes the encoder, and the transition too if the two models are of one kind."""
    earlier = run.model
    if earlier.spec.observation_shape != model.spec.observation_shape:
        raise InputError(
            f"The encoder of {run} takes {earlier.spec.observation_shape} observations, and does not fit this model, "
            f"which takes {model.spec.observation_shape}. Use frames of its size, and its stack."
        )
    if earlier.spec.has_objects and earlier.spec.palette != model.spec.palette:
        raise InputError(f"{run} finds objects in frames of other settings than these. Leave --init out.")
    try:
        model.encoder.load_state_dict(earlier.encoder.state_dict())
    except RuntimeError as error:
        raise InputError(
            f"The encoder of {run}, {earlier.spec.encoder}, does not fit this model. Leave out what shapes it."
        ) from error
    if all(getattr(earlier.spec, name) == getattr(model.spec, name) for name in ("actions", *TRANSITION_FIELDS[:-1])):
        try:
            model.load_state_dict(earlier.state_dict())
        except RuntimeError as error:
            raise InputError(f"The transition of {run} does not fit this model. Leave out its options.") from error
