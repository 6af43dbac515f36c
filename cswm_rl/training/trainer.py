"""A model in training: one update, the state to resume from, and a finished copy."""

import copy
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from cswm_rl import ranks
from cswm_rl.data.batches import Batch, WindowSampler
from cswm_rl.data.feeds import ResidentFeed
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives import OBJECTIVES
from cswm_rl.objectives.objective import Objective, Task
from cswm_rl.training.calibration import ADAPTATION_FRAMES, CALIBRATION_ROWS, calibrate
from cswm_rl.training.hardware import has_fast_bfloat16, whole_float32
from cswm_rl.training.initial_weights import start_from
from cswm_rl.training.optimiser import Optimiser
from cswm_rl.training.replay import Differentiate, Replayed
from cswm_rl.training.run_folder import RunRecord, new_model, seeded

CALIBRATION_BATCHES = 8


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
        recipe = record.recipe
        self.step, self.steps, self.device = 0, recipe.steps or 0, device
        self._bfloat16 = recipe.precision == "bfloat16" or (recipe.precision == "auto" and has_fast_bfloat16(device))
        rng, rows = np.random.default_rng([recipe.seed, 0]), data.state_rows(episodes)
        calibration_rows = rng.choice(rows, (CALIBRATION_BATCHES, min(CALIBRATION_ROWS, len(rows))))
        self._calibration_rows = torch.from_numpy(calibration_rows).to(device)
        self.model = new_model(record.model_spec, recipe.seed)
        self.model.encoder.adapt(torch.from_numpy(data.frames[rng.choice(rows, ADAPTATION_FRAMES)]))
        if record.init and not state:
            start_from(record.init, self.model)
        with seeded(recipe.seed + 1):
            task = Task(self.model, data, rows, recipe.seed, recipe.temperature)
            self.objective = (objective or OBJECTIVES[recipe.objective])(task)
        self.network = nn.ModuleDict({"model": self.model, "objective": self.objective}).to(device)
        self._optimiser = Optimiser(self.network, recipe.optimiser, recipe.learning_rate, self._bfloat16)
        self._sampler = WindowSampler(data, episodes, recipe.sampling, self.model.encoder.patch_grid, device)
        self._gradients: Differentiate = self._differentiate
        if isinstance(self._sampler.feed, ResidentFeed) and not ranks.are_several():
            self._gradients = Replayed(self._differentiate, device)
        self._precision = whole_float32 if recipe.precision == "float32" else nullcontext
        if state:
            self._restore(state)

    def update(self) -> dict[str, Tensor]:
        """Takes one step, and returns the loss's terms without waiting for the device."""
        with self._precision():
            self.objective.prepare(self.model, self.step)
            terms = self._gradients(self._sampler.batch(self.step))
            self._optimiser.step((self.step + 0.5) / self.steps)
        self.step += 1
        return terms

    def _differentiate(self, batch: Batch) -> dict[str, Tensor]:
        self.network.zero_grad()
        with ranks.sharing(), torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
            terms = self.objective(self.model, batch)
        total = torch.stack(list(terms.values())).sum()
        total.backward()
        ranks.average_gradients(self.network.parameters())
        self._optimiser.clip()
        return {name: term.detach() for name, term in ({"total": total} | terms).items()}

    def finished_model(self) -> WorldModel:
        """A copy in eval mode, with its normalisation recomputed."""
        model, feed = copy.deepcopy(self.model), self._sampler.feed
        with self._precision():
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
