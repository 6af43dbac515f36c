"""Saves the first step's gradients for several recipes. It is run alone, and under torchrun."""

import sys
import weakref
from pathlib import Path

import numpy as np
import torch

from cswm_data.buffer import Buffer
from cswm_rl import TrainConfig
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.runtime.launch import follows, process_group
from cswm_rl.training.choosing import fitting_preset
from cswm_rl.training.new_run import plan_run
from cswm_rl.training.presets import with_options
from cswm_rl.training.trainer import Trainer

CASES = [
    {"looks": 2, "memory": 2, "outcomes": 2},
    {"preset": "paper"},
    {"encoder": "objects"},
    {"encoder": "large", "objective": "nt-xent", "augment": ("crop", "colour")},
    *({"objective": objective} for objective in ("scn", "simclr", "vince", "vae")),
]


def gradients(path, device):
    found = []
    for options in CASES:
        config = TrainConfig(batch_size=7, hidden_dim=32, num_objects=3, precision="float32", steps=9, **options)
        preset, recipe, observation = fitting_preset(config, [Buffer(path)])
        recipe = with_options(recipe, config)
        data = Trajectories([Buffer(path)], recipe.stacking, observation=observation)
        trainer = Trainer(plan_run(config, preset, recipe, data, path.parent), data, np.arange(20), device)
        generator = torch.Generator().manual_seed(0)
        for weight in trainer.network.parameters():  # Layers that start at zero would hide their inputs' gradients.
            weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
        trainer._optimiser.clip = lambda: None  # Clipping would hide a wrong scale.
        trainer.update()
        found.append({name: weight.grad for name, weight in trainer.network.named_parameters() if weight.requires_grad})
    return found


if __name__ == "__main__":
    with process_group(torch.device("cpu")) as own_device:
        group = weakref.ref(torch.distributed.group.WORLD)
        torch.save(gradients(Path(sys.argv[1]), own_device), f"rank{int(follows())}.pt")
    assert group() is None, "The group's threads are still running, and may abort the process as it exits."
