"""A model in training: one update, the state to resume from, and a finished copy."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cswm_rl.data.batches import WindowSampler
from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives import OBJECTIVES
from cswm_rl.training.hardware import has_fast_bfloat16
from cswm_rl.training.optimiser import Optimiser
from cswm_rl.training.run_folder import RunRecord, new_model
from cswm_rl.training.tensor_files import read_tensors, write_tensors

ADAPTATION_FRAMES = 501
CALIBRATION_BATCHES, CALIBRATION_ROWS = 8, 512


class Trainer:
    def __init__(self, record: RunRecord, data: Trajectories, episodes: Index, device: torch.device) -> None:
        recipe = record.recipe
        self.step, self._device = 0, device
        self._bfloat16 = recipe.precision == "bfloat16" or (recipe.precision == "auto" and has_fast_bfloat16(device))
        rng, rows = np.random.default_rng([recipe.seed, 0]), data.state_rows(episodes)
        self._calibration_rows = rng.choice(rows, (CALIBRATION_BATCHES, min(CALIBRATION_ROWS, len(rows))))
        self.model = new_model(record.model_spec, recipe.seed)
        self.model.encoder.adapt(torch.from_numpy(data.frames[rng.choice(rows, ADAPTATION_FRAMES)]))
        self._objective = OBJECTIVES[recipe.objective](record.model_spec)
        self._network = nn.ModuleDict({"model": self.model, "objective": self._objective}).to(device)
        self._optimiser = Optimiser(self._network, recipe)
        grid = self.model.encoder.patch_grid
        self._sampler = WindowSampler(
            data, episodes, recipe.window, recipe.batch_size, recipe.seed, grid, device, recipe.negatives
        )

    def update(self) -> dict[str, Tensor]:
        """Takes one step, and returns the loss's terms without waiting for the device."""
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            terms = self._objective(self.model, self._sampler.batch(self.step))
        total = torch.stack(list(terms.values())).sum()
        self._optimiser.update(total, self.step)
        self.step += 1
        return {name: term.detach() for name, term in ({"total": total} | terms).items()}

    def finished_model(self) -> WorldModel:
        """A copy in eval mode, with normalisation statistics recomputed, since running averages lag."""
        model = copy.deepcopy(self.model)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.reset_running_stats()
                module.momentum = None
        with torch.no_grad():
            for rows in self._calibration_rows:
                model.encoder(self._sampler.observe(rows))
        return model.eval()

    def save(self, path: Path) -> None:
        optimiser = {f"optimiser.{name}": tensor for name, tensor in self._optimiser.state().items()}
        write_tensors(path, self._network.state_dict() | optimiser | {"step": torch.tensor(self.step)})

    def restore(self, path: Path) -> None:
        tensors = read_tensors(path)
        self.step = int(tensors.pop("step"))
        self._network.load_state_dict({name: tensors.pop(name) for name in self._network.state_dict()})
        self._optimiser.restore({name.removeprefix("optimiser."): tensor for name, tensor in tensors.items()})
