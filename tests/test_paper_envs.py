import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_envs.grid_world import COLOURS, MOVES


@pytest.mark.parametrize("name", ["Shapes", "Blocks", "ThreeBody"])
def test_the_env_checker_passes(name):
    env = gym.make(f"cswm/{name}-v0").unwrapped
    check_env(env)
    assert env.reset(seed=0)[0].shape == (50, 50, 3)


def test_an_action_moves_its_object_unless_it_is_blocked():
    env, blocked = gym.make("cswm/Shapes-v0"), 0
    before = env.reset(seed=0)[1]["positions"]
    for action in np.random.default_rng(0).integers(20, size=100):
        image, _, _, truncated, info = env.step(action)
        target = before[action // 4] + MOVES[action % 4]
        if free := target.min() >= 0 and target.max() < 5 and not (before == target).all(axis=1).any():
            before[action // 4] = target
        blocked += not free
        np.testing.assert_array_equal(info["positions"], before)
        x, y = (10 * before.astype(int) + 5).T
        np.testing.assert_array_equal(image[y, x], COLOURS[:5])
    assert truncated and 10 < blocked < 90


def test_with_copies_and_absent_objects_the_image_still_decides_what_an_action_does():
    env, outcomes, counts = gym.make("cswm/Shapes-v0", num_objects=2, looks=1, fewest_objects=1), {}, set()
    rng = np.random.default_rng(0)
    for seed in range(60):
        image, info = env.reset(seed=seed)
        counts.add(int(np.isfinite(info["positions"][:, 0]).sum()))
        for action in rng.integers(8, size=100):
            before, image = image, env.step(action)[0]
            assert outcomes.setdefault((before.tobytes(), action), image.tobytes()) == image.tobytes()
    assert counts == {1, 2} and len(outcomes) < 3000
    with pytest.raises(InputError, match="looks=3"):
        gym.make("cswm/Shapes-v0", num_objects=2, looks=3)


def test_three_bodies_stay_in_view_keep_their_momentum_and_attract():
    env = gym.make("cswm/ThreeBody-v0")
    for seed in range(20):
        steps = [env.reset(seed=seed), *(env.step(0) for _ in range(11))]
        images, paths = np.array([step[0] for step in steps]), np.array([step[-1]["positions"] for step in steps])
        columns = images.sum(axis=1) / images.sum(axis=(1, 2))[:, None]
        np.testing.assert_allclose(columns.transpose(0, 2, 1) @ (np.arange(50) + 0.5), paths[..., 0], atol=0.05)
        accelerations = np.diff(paths, 2, axis=0)
        np.testing.assert_allclose(accelerations.sum(axis=1), 0, atol=1e-4)
        assert ((paths - paths.mean(axis=1, keepdims=True))[1:-1] * accelerations).sum(axis=2).max() < 0


@pytest.mark.parametrize(
    ("name", "steps", "expected"),
    [
        ("shapes", 100, ("small", 5, 2, "factored", 3)),
        ("Blocks", 100, ("large", 5, 2, "factored", 3)),
        ("three_body", 11, ("medium", 3, 4, "ignored", 6)),
    ],
)
def test_the_paper_preset_takes_each_envs_settings(tmp_path, name, steps, expected):
    data = cswm_rl.collect(cswm_rl.CollectConfig(name, tmp_path / "d.h5", episodes=4, protocol="paper", workers=1))
    assert Buffer(data).transitions == 4 * steps
    run = cswm_rl.train(cswm_rl.TrainConfig((data,), tmp_path / "run", preset="paper", steps=1, batch_size=4))
    spec = cswm_rl.load(run).spec
    assert (spec.encoder, spec.num_objects, spec.embedding_dim, spec.action_mode, spec.observation_shape[0]) == expected
