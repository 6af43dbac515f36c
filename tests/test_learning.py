"""Every objective and algorithm must beat its baseline on held-out play of a toy env."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cswm_rl
from cswm_envs.errors import InputError
from cswm_rl.data.augmentation import DRAWS, augment
from cswm_rl.runs.record import EVENTS
from cswm_rl.sb3 import load_agent, make_env

PAPER = {"preset": "paper", "batch_size": 64, "learning_rate": 5e-3}
DOWN = 2


def lead_over_baselines(run):
    """The MRR of a one-step prediction, as a multiple of the better of standing still and of a wrong action."""
    scores = cswm_rl.evaluate(cswm_rl.EvalConfig(run, same_starts=0))["ranking"]["1"]
    return scores["mrr"] / max(scores[baseline]["mrr"] for baseline in ("no_transition", "shuffled_actions"))


@pytest.mark.parametrize(
    ("options", "lead"),
    [
        ({}, 2.5),
        ({"objective": "hinge", "negatives": "episodic", "batch_size": 64}, 2.5),
        ({"memory": 3, "outcomes": 2, "negatives": "time-aligned", "action_mode": "factored", "num_objects": 2}, 2.5),
        (PAPER, 2.5),
        (PAPER | {"encoder": "large", "objective": "rollout", "window": 3, "num_objects": 1, "batch_size": 8}, 2.5),
        ({"objective": "nt-xent", "batch_size": 64}, 1.8),
        ({"objective": "autoencoder", "batch_size": 32}, 1.4),
        ({"objective": "vae", "batch_size": 32}, 1.3),
        ({"encoder": "own_encoder:SoftArgmax"}, 2.5),
        ({"transition": "own_transition:SharedContext"}, 2),
        ({"objective": "own_objective:PredictAndSpread", "batch_size": 64}, 2.5),
    ],
)
def test_a_model_learns_what_actions_do(leaps, train_small, options, lead, device):
    run = train_small(leaps, steps=250, stack=1, device=device, **options)
    assert lead_over_baselines(run) > lead
    logged = EventAccumulator(str(run / EVENTS)).Reload().Tags()["scalars"]
    assert {"loss/total", "held_out/hits_at_1_after_10", "collapse/effective_rank"} <= set(logged)


@pytest.mark.parametrize("attention", [None, "maps", "slots", "features"])
def test_the_small_extractor_learns_a_shape(train_small, tmp_path, attention, device):
    world = {"episodes": 100, "env_kwargs": '{"num_objects": 1, "num_steps": 30}', "workers": 1}
    data = cswm_rl.collect(cswm_rl.CollectConfig("Shapes", tmp_path / "shape.h5", **world))
    options = {"encoder": "small", "objective": "rollout", "window": 2, "batch_size": 24}
    options |= (
        {"num_objects": 2, "learning_rate": 1e-3}
        if attention == "features"
        else {"num_objects": 1, "learning_rate": 3e-3}
    )
    run = train_small(data, steps=200, slot_attention=attention, device=device, **options)
    assert lead_over_baselines(run) > 1.5


def nearness_of_twins(run, later, kinds):
    """The distance between two views of one moment, as a share of that between any two."""
    run, generator = cswm_rl.Run(run), torch.Generator().manual_seed(0)
    rows = run.data.window_starts(run.held_out, 1)[::3]
    images = (torch.from_numpy(run.data.observations(each)) for each in (rows, rows + later))
    views = (augment(each, kinds, torch.rand(len(rows), DRAWS, generator=generator), 3) for each in images)
    distances = torch.cdist(*(run.model.encode(view).flatten(1) for view in views))
    return distances.diagonal().mean() / distances.mean()


@pytest.mark.parametrize(
    ("objective", "later", "kinds"),
    [("scn", 1, ()), ("simclr", 0, ("crop", "colour")), ("vince", 1, ("colour", "blur"))],
)
def test_an_encoder_alone_draws_twins_together_and_cannot_predict(leaps, train_small, objective, later, kinds, device):
    options = {"objective": objective, "augment": kinds or None, "stack": 1, "batch_size": 32, "device": device}
    run, untrained = (
        train_small(leaps, steps=150, **options),
        train_small(leaps, steps=1, learning_rate=1e-9, **options),
    )
    assert nearness_of_twins(run, later, kinds) < 0.8 * nearness_of_twins(untrained, later, kinds)
    scores = cswm_rl.evaluate(cswm_rl.EvalConfig(run))
    assert scores["ranking"] == {} and "no transition" in scores["not_applicable"]["ranking"]
    with pytest.raises(InputError, match="cannot predict"):
        cswm_rl.load(run).predict(torch.zeros(1, 3, 4))


@pytest.mark.parametrize(
    ("algo", "steps", "readout"),
    [("ppo", 10_000, "own_readout:SlotPairs"), ("a2c", 20_000, "flat"), ("dqn", 10_000, "set")],
)
def test_each_algorithm_finds_the_way_down(dot_run, tmp_path, algo, steps, readout):
    """test_units.py has SAC, and PPO with continuous actions."""
    result = cswm_rl.train_agent(cswm_rl.AgentConfig(dot_run, tmp_path, algo, readout=readout, steps=steps, workers=1))
    assert result["return_mean"] > 1.25 * result["random_return_mean"]
    actions, _ = load_agent(tmp_path).predict(make_env(dot_run, 32, seed=0).reset(), deterministic=True)
    assert (actions == DOWN).mean() > 0.8
