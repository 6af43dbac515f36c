"""The calls and commands that users wait for."""

from functools import partial

import numpy as np
import torch

import cswm_rl
from benchmarks import buffers
from benchmarks.collection import bare_step
from benchmarks.measure import alone, command_cost, duration, header, ratio, row, seconds_per_call
from benchmarks.plain import PlainModel
from cswm_rl.cli import VERBS
from cswm_rl.metrics.ranking import pool_ranks
from cswm_rl.sb3 import make_env

QUICK = 0.3


def rank_one_pool(numbers: int, plainly: bool) -> float:
    predictions, states = torch.randn(2, 10_000, numbers)
    if plainly:
        return seconds_per_call(lambda: torch.cdist(predictions, states).argsort(dim=1), 0, warm_up=0)
    return seconds_per_call(lambda: pool_ranks(predictions, states, torch.arange(10_000), 10_000), 0, warm_up=0)


def _model_calls() -> None:
    paper, keypoint = (cswm_rl.load(buffers.barely_trained(preset)) for preset in ("paper", "keypoint"))
    plain = PlainModel(paper.spec).eval().requires_grad_(False)
    data = cswm_rl.Run(buffers.FOLDER / "keypoint").data
    header("Call", "Plain paper model", "Paper preset", "Ratio", "Keypoint preset", "Ratio")
    for size in (1, 16, 1024):
        pixels = torch.from_numpy(data.observations(np.random.default_rng(0).integers(50_000, size=size)))
        pairs = pixels[:, :6].contiguous()  # The paper stacks two frames, and the other three.
        actions, images, models = torch.zeros(size, dtype=torch.long), pairs / 255, ((paper, pairs), (keypoint, pixels))
        calls = {
            "encode": [partial(plain.encode, images), *(partial(model.encode, seen) for model, seen in models)],
            "predict": [
                partial(plain.predict, plain.encode(images), actions),
                *(partial(model.predict, model.encode(seen), actions) for model, seen in models),
            ],
        }
        for name, variants in calls.items():
            baseline, *ours = (seconds_per_call(call, QUICK) for call in variants)
            cells = [cell for seconds in ours for cell in (duration(seconds), ratio(baseline, seconds))]
            row(f"`{name}`, batch {size:,}", duration(baseline), *cells)


def main() -> None:
    _model_calls()
    print()
    header("What", "Ours", "Baseline", "Its time", "Ratio")
    env, rng = make_env(buffers.FOLDER / "keypoint", n_envs=8, seed=0), np.random.default_rng(0)
    env.reset()
    ours, bare = seconds_per_call(lambda: env.step(rng.integers(6, size=8))), 8 * bare_step("Pong")
    row("a step of `make_env`, 8 envs", duration(ours), "bare emulator", duration(bare), ratio(bare, ours))
    for numbers in (12, 150):
        ours, plain = (alone(rank_one_pool, numbers, plainly) for plainly in (False, True))
        peak = command_cost(
            "python", "-c", f"import benchmarks.interfaces as b; b.rank_one_pool({numbers}, False)"
        ).peak_mb
        name = f"ranking 10,000 states of {numbers} numbers"
        row(name, f"{duration(ours)}, {peak:.0f} MB", "sorting all distances", duration(plain), ratio(plain, ours))
    slowest = max(min(command_cost("cswm", verb, "--help").seconds for _ in range(3)) for verb in VERBS)
    importing = command_cost("python", "-c", "import torch").seconds
    row("`--help`, slowest verb", duration(slowest), "`import torch`", duration(importing), ratio(importing, slowest))
