"""A training step against the plain and the tuned baseline. Ours draws its own batch; theirs is ready-made."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import buffers
from benchmarks.measure import alone, duration, header, ratio, row, seconds_per_call
from benchmarks.plain import PlainModel
from cswm_data.buffer import Buffer
from cswm_rl.data.trajectories import Trajectories
from cswm_rl.models.spec import ModelSpec
from cswm_rl.runtime.allocator import warm_allocator
from cswm_rl.runtime.hardware import has_fast_bfloat16, pick_device
from cswm_rl.training.choosing import fitting_preset
from cswm_rl.training.config import TrainConfig
from cswm_rl.training.new_run import plan_run
from cswm_rl.training.presets import with_options
from cswm_rl.training.trainer import Trainer

GAMES = ("Pong", "SpaceInvaders", "Breakout", "Seaquest", "MsPacman", "Riverraid")
SMALL = {"encoder": "small", "num_objects": 5, "embedding_dim": 2, "stack": 1}
THESIS = {"encoder": "large", "num_objects": 15, "embedding_dim": 10, "stack": 1, "batch_size": 512}
WARM_UP = 4  # Steps until the allocator holds all the memory that a step needs.
WITHOUT_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def our_step(path: Path, options: dict[str, Any]) -> tuple[float, ModelSpec, int]:
    config = TrainConfig(**({"preset": "paper"} | options))
    preset, recipe, observation = fitting_preset(config, [Buffer(path)])
    recipe = with_options(recipe, config)
    data = Trajectories([Buffer(path)], recipe.stacking, observation=observation)
    record = plan_run(config, preset, recipe, data, buffers.FOLDER)
    trainer = Trainer(record, data, np.arange(len(data.steps)), pick_device("auto"))
    with warm_allocator():
        seconds = seconds_per_call(lambda: trainer.update()["total"].item(), warm_up=WARM_UP)
    return seconds, record.model_spec, recipe.batch_size * recipe.window


def baseline_step(spec: ModelSpec, batch_size: int, tuned: bool) -> float:
    device = pick_device("auto")
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = PlainModel(spec).to(device, memory_format=layout)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(model.parameters(), 5e-4)
    images, next_images = (
        torch.rand(batch_size, *spec.observation_shape, device=device).clone(memory_format=layout) for _ in range(2)
    )
    actions, shuffle = (
        torch.zeros(batch_size, dtype=torch.long, device=device),
        torch.randperm(batch_size, device=device),
    )

    def step() -> float:
        with torch.autocast(device.type, torch.bfloat16, enabled=tuned and has_fast_bfloat16(device)):
            loss = model.loss(images, actions, next_images, shuffle)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    with warm_allocator() if tuned else nullcontext():
        return seconds_per_call(step, warm_up=WARM_UP if tuned else 1)


def main() -> None:
    cases: dict[str, tuple[Path, dict[str, Any]]] = {
        f"{game}, paper protocol": (buffers.collected(game, protocol="paper"), {}) for game in GAMES[:2]
    }
    # The games share one baseline, since their number of actions changes only one narrow layer.
    cases |= {f"{game}, whole games": (buffers.collected(game), {}) for game in GAMES}
    cases["small extractor, Pong"] = (buffers.collected("Pong"), SMALL)
    cases["large extractor, Moving MNIST"] = (buffers.collected("MovingMNIST"), THESIS)
    cases["noise"] = (buffers.noise(), {})
    baselines: dict[tuple[str, int], list[float]] = {}
    header("Data", "Step", "Plain", "Tuned", "Against plain", "Against tuned")
    for name, (path, options) in cases.items():
        ours, spec, batch_size = alone(our_step, path, options)
        if (key := (spec.encoder, batch_size)) not in baselines:
            baselines[key] = [alone(baseline_step, spec, batch_size, tuned) for tuned in (False, True)]
        plain, tuned = baselines[key]
        row(name, duration(ours), duration(plain), duration(tuned), ratio(plain, ours), ratio(tuned, ours))

    ours, _, transitions = alone(our_step, buffers.collected("Pong"), {"preset": "keypoint"})
    plain, tuned = (seconds * transitions / 1024 for seconds in baselines["medium", 1024])
    row(
        "keypoint preset, Pong",
        duration(ours),
        duration(plain),
        duration(tuned),
        ratio(plain, ours),
        ratio(tuned, ours),
    )

    pong = buffers.collected("Pong", protocol="paper")
    ours, spec, batch_size = alone(our_step, pong, {"precision": "float32"}, environment=WITHOUT_BFLOAT16)
    plain = alone(baseline_step, spec, batch_size, False, environment=WITHOUT_BFLOAT16)
    row("Pong, paper protocol, float32 and AVX2 only", duration(ours), duration(plain), "", ratio(plain, ours), "")
