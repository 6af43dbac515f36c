"""A model in training: one update, the state to resume from, and a finished copy."""

import copy
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from cswm_envs.errors import InputError
from cswm_rl.data.batches import Batch, WindowSampler
from cswm_rl.data.feeds import ResidentFeed
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.calibration import ADAPTATION_FRAMES, CALIBRATION_ROWS, calibrate
from cswm_rl.models.encoders.base import extras_of
from cswm_rl.models.objects.footage import CLIPS, Footage
from cswm_rl.models.world_model import WorldModel, new_model
from cswm_rl.objectives.objective import Objective, Task
from cswm_rl.optim.optimiser import Optimiser, optimiser_options
from cswm_rl.parts.building import blaming_part, build
from cswm_rl.parts.tables import is_users
from cswm_rl.runs.record import RunRecord
from cswm_rl.runs.run import Run
from cswm_rl.runtime import ranks
from cswm_rl.runtime.hardware import has_fast_bfloat16, whole_float32
from cswm_rl.runtime.seeding import seeded
from cswm_rl.training.initial_weights import start_from
from cswm_rl.training.replay import Differentiate, Replayed

CALIBRATION_BATCHES = 8


def _is_capturable(part: type) -> bool:
    """A user's subclass of a built-in part may have changed anything, so it must say so itself."""
    users = is_users(f"{part.__module__}:")
    return bool(vars(part).get("capturable") if users else getattr(part, "capturable", False))


def _footage(model: WorldModel, data: Trajectories, rows: Index, rng: np.random.Generator) -> Footage:
    lasts = rng.permutation(rows)[:CLIPS, None]
    tops = data.top_row[data.episode_of_row[lasts]]
    clips, actions = np.maximum(lasts + np.arange(-2, 1), tops), None
    if data.actions is not None and model.spec.action_mode != "ignored":
        actions = model.action_vectors(torch.from_numpy(data.actions[np.maximum(clips - 1, tops)]))
    return Footage(data.frames.__getitem__, clips, actions, data.observation.palette)


class Trainer:
    def __init__(
        self,
        record: RunRecord,
        data: Trajectories,
        episodes: Index,
        device: torch.device,
        objective: Callable[[Task], Objective] | None = None,
        state: dict[str, Tensor] | None = None,
    ) -> None:
        """``state`` is that of an earlier start, to go on from."""
        self._recipe = recipe = record.recipe
        self.step, self.steps, self.device = 0, recipe.steps or 0, device
        self._bfloat16 = recipe.precision == "bfloat16" or (recipe.precision == "auto" and has_fast_bfloat16(device))
        rng, rows = np.random.default_rng([recipe.seed, 0]), data.state_rows(episodes)
        calibration_rows = rng.choice(rows, (CALIBRATION_BATCHES, min(CALIBRATION_ROWS, len(rows))))
        self._calibration_rows = torch.from_numpy(calibration_rows).to(device)
        self.model = new_model(record.model_spec, recipe.seed)
        encoder = extras_of(self.model.encoder)
        if state:  # An objective may take what it needs from the model as it is built.
            self.model.load_state_dict({name: state[f"model.{name}"] for name in self.model.state_dict()})
        else:
            encoder.adapt(torch.from_numpy(data.frames[rng.choice(rows, ADAPTATION_FRAMES)]))
        if record.init and not state:
            start_from(Run(record.init), self.model)
        elif self.model.spec.has_objects and not state:
            self.model.study(_footage(self.model, data, rows, rng))
        with seeded(recipe.seed + 1):
            task = Task(self.model, data, rows, recipe.seed, recipe.temperature, recipe.window)
            self.objective = (
                objective(task) if objective else build("objective", recipe.objective, task, recipe.objective_options)
            )
        self.network = nn.ModuleDict({"model": self.model, "objective": self.objective}).to(device)
        self._optimiser = Optimiser(
            self.network,
            optimiser_options(recipe.optimiser, recipe.optimiser_options),
            recipe.learning_rate,
            self._bfloat16,
        )
        needs_frames = getattr(self.objective, "needs_frames", True)
        self._sampler = WindowSampler(data, episodes, recipe.sampling, encoder.patch_grid, device, needs_frames)
        self._gradients: Differentiate = self._differentiate
        parts = (self.model.encoder, self.model.transition or self.objective, self.objective)
        capturable = all(_is_capturable(type(part)) for part in parts)
        if capturable and isinstance(self._sampler.feed, ResidentFeed) and not ranks.are_several():
            self._gradients = Replayed(self._differentiate, device)
        self._precision = whole_float32 if recipe.precision == "float32" else nullcontext
        if state:
            self._restore(state)

    def update(self) -> dict[str, Tensor]:
        """Takes one step, and returns the loss's terms without waiting for the device."""
        # A user's part may draw random numbers, as dropout does, and a resumed run must meet the same ones.
        with self._precision(), seeded(hash((self._recipe.seed, self.step)) % 2**32):
            if isinstance(self.objective, Objective):
                self.objective.prepare(self.model, self.step)
            terms = self._gradients(self._sampler.batch(self.step))
            self._optimiser.step((self.step + 0.5) / self.steps)
        self.step += 1
        return terms

    def _differentiate(self, batch: Batch) -> dict[str, Tensor]:
        self.network.zero_grad()
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16)
        with ranks.sharing(), autocast, blaming_part("objective", self._recipe.objective):
            losses = self.objective(self.model, batch)
            named = losses if isinstance(losses, dict) else {"loss": losses}
            terms = {name: term.float().reshape(()) for name, term in named.items()}
        total = torch.stack(list(terms.values())).sum()
        if not total.requires_grad:
            raise InputError(f"The loss of {self._recipe.objective} depends on no weight, so nothing can be trained.")
        total.backward()
        ranks.average_gradients(self.network.parameters())
        self._optimiser.clip()
        return {name: term.detach() for name, term in ({"total": total} | terms).items()}

    def finished_model(self) -> WorldModel:
        """A copy in eval mode, with its normalisation recomputed."""
        model, feed = copy.deepcopy(self.model), self._sampler.feed
        with self._precision(), seeded(self._recipe.seed):
            calibrate(
                model.encoder, map(feed.stacks if model.spec.looks else feed.observations, self._calibration_rows)
            )
        return model.eval()

    def state(self) -> dict[str, Tensor]:
        optimiser = {f"optimiser.{name}": tensor for name, tensor in self._optimiser.state().items()}
        return self.network.state_dict() | optimiser | {"step": torch.tensor(self.step)}

    def _restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors.pop("step"))
        self.network.load_state_dict({name: tensors.pop(name) for name in self.network.state_dict()})
        self._optimiser.restore({name.removeprefix("optimiser."): tensor for name, tensor in tensors.items()})
