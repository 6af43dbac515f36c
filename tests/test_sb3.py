import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_rl.runs.record import read_record
from cswm_rl.sb3 import SlotExtractor, VecSlots, make_env, policy_kwargs
from toy_envs import Scripted

OFF_POLICY = {"buffer_size": 200, "learning_starts": 16, "batch_size": 8}
OPTIONS = {
    PPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 2},
    A2C: {},
    DQN: OFF_POLICY | {"target_update_interval": 8},
    SAC: OFF_POLICY,
}


def extractors(agent):
    return [module for module in agent.policy.modules() if isinstance(module, SlotExtractor)]


def agent_on(run, algorithm=PPO, env=None, seed=0, **arguments):
    env = env or make_env(run, 2, seed=0)
    return algorithm(
        "CnnPolicy", env, policy_kwargs=policy_kwargs(run, **arguments), seed=seed, device="cpu", **OPTIONS[algorithm]
    )


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("algorithm", OPTIONS)
def test_pretrained_weights_survive_every_algorithm(dot_run, continuous_run, algorithm, frozen):
    run = continuous_run if algorithm is SAC else dot_run
    pretrained = cswm_rl.load(run).encoder
    agent = agent_on(run, algorithm, frozen=frozen)
    assert len({id(each.encoder) for each in extractors(agent)}) == {DQN: 2, SAC: 3}.get(algorithm, 1)
    for each in extractors(agent):
        torch.testing.assert_close(each.encoder.state_dict(), pretrained.state_dict(), rtol=0, atol=0)
    agent.learn(64)
    for each in extractors(agent):
        torch.testing.assert_close(dict(each.encoder.named_buffers()), dict(pretrained.named_buffers()), rtol=0, atol=0)
        pairs = zip(each.parameters(), pretrained.parameters(), strict=True)
        assert all(torch.allclose(ours, theirs, rtol=1e-5, atol=1e-7) for ours, theirs in pairs) == frozen


@pytest.mark.parametrize("normalize_images", [True, False])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_features_are_the_flattened_slots(pong, train_small, normalize_images, preset):
    run = train_small(pong, preset=preset)
    agent = agent_on(run, normalize_images=normalize_images)
    agent.policy.set_training_mode(True)
    observations = agent.env.reset()
    features = agent.policy.extract_features(torch.from_numpy(observations))
    torch.testing.assert_close(features, cswm_rl.load(run).encode(observations).flatten(1))


@pytest.mark.parametrize(
    "options", [{"encoder": "objects", "embedding_dim": 24}, {"preset": "keypoint"}, {"preset": "paper"}]
)
def test_the_env_gives_the_bytes_that_training_saw(tmp_path, train_small, options):
    config = cswm_rl.CollectConfig("Pong", tmp_path / "p.h5", episodes=3, max_episode_steps=60, noops=0, workers=1)
    buffer = Buffer(cswm_rl.collect(config))
    run = train_small(buffer.path, **options)
    env = make_env(run)
    shown = [env.reset()[0]] + [env.step([action])[0][0] for action in buffer[0].actions[:-1]]
    data = read_record(run).read([buffer])
    np.testing.assert_array_equal(shown, data.observations(np.arange(60)))


def test_seeds_fix_the_envs_and_do_not_overlap(dot_run):
    first, again, other = (make_env(dot_run, 3, seed=seed).reset() for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.concatenate([first, other]), axis=0)) == 6
    in_workers = make_env(dot_run, 2, seed=1, workers=2)
    np.testing.assert_array_equal(in_workers.reset(), first[:2])
    in_workers.close()


def test_rl_seeds_give_different_heads(dot_run):
    first, second = (agent_on(dot_run, seed=seed).policy.action_net.weight for seed in (1, 2))
    assert not torch.equal(first, second)


def test_a_saved_agent_loads_in_a_new_process_without_its_run(pong_run, shell, tmp_path):
    run = shutil.copytree(pong_run, tmp_path / "run")
    agent = agent_on(run, frozen=False).learn(32)
    agent.save(tmp_path / "agent.zip")
    PPO.load(tmp_path / "agent.zip", policy_kwargs=policy_kwargs(run, frozen=False))
    observations = agent.env.reset()
    np.save(tmp_path / "observations.npy", observations)
    shutil.rmtree(run)
    script = (
        "import numpy, torch; from stable_baselines3 import PPO; policy = PPO.load('agent.zip', device='cpu').policy;"
        "print(policy.predict_values(torch.from_numpy(numpy.load('observations.npy'))).sum().item())"
    )
    expected = agent.policy.predict_values(torch.from_numpy(observations)).sum().item()
    assert float(shell("python", "-c", script).stdout) == pytest.approx(expected)


def test_an_env_of_another_shape_is_refused_with_both_specs(pong_run):
    with pytest.raises(InputError, match=r"(?s)\(9, 50, 50\): pong.*\(4, 84, 84\)"):
        agent_on(pong_run, env=VecFrameStack(make_atari_env("PongNoFrameskip-v4"), 4))


def test_an_env_of_the_same_shape_but_another_view_is_refused(pong, pong_run, train_small):
    env = make_env(train_small(pong, preset="paper", stack=3))
    with pytest.raises(InputError, match=r"(?s)oldest first.*newest first"):
        agent_on(pong_run, env=env)
    with pytest.raises(InputError, match="same_env=False"):
        VecSlots(env, pong_run)
    assert extractors(agent_on(pong_run, env=env, same_env=False))
    assert extractors(agent_on(pong_run, env=make_env(pong_run, sticky=0.25)))


def test_a_dict_observation_needs_its_image_key(dot_run):
    def with_speed():
        env = make_env(dot_run).envs[0]
        space = gym.spaces.Dict(camera=env.observation_space, speed=gym.spaces.Box(0, 1, (2,)))
        return gym.wrappers.TransformObservation(env, lambda image: {"camera": image, "speed": np.ones(2, "f")}, space)

    env = DummyVecEnv([with_speed])
    with pytest.raises(InputError, match="image_key"):
        PPO("MultiInputPolicy", env, policy_kwargs=policy_kwargs(dot_run))
    agent = PPO("MultiInputPolicy", env, policy_kwargs=policy_kwargs(dot_run, image_key="camera"), **OPTIONS[PPO])
    assert agent.learn(16).policy.features_dim == 3 * 4 + 2


def test_slot_observations_include_the_terminal_one(dot_run):
    pixels, slots = make_env(dot_run, seed=0), VecSlots(make_env(dot_run, seed=0), dot_run)
    model = cswm_rl.load(dot_run)
    np.testing.assert_array_equal(slots.reset(), model.encode(pixels.reset()).flatten(1))
    done = [False]
    while not done[0]:
        _, _, done, infos = pixels.step([0])
        _, _, _, slot_infos = slots.step([0])
    expected = model.encode(infos[0]["terminal_observation"][None]).flatten()
    np.testing.assert_array_equal(slot_infos[0]["terminal_observation"], expected)


def test_a_run_without_actions_has_no_env(collect_dots, train_small):
    with pytest.raises(InputError, match="no actions"):
        make_env(train_small(collect_dots({"control": "none"})))


def test_a_foreign_env_of_the_right_shape_is_refused_only_if_the_run_has_its_own(dot_run, dots, train_small, tmp_path):
    def foreign():
        return Scripted(lambda time: np.zeros((9, 20, 20), np.uint8), gym.spaces.Box(0, 255, (9, 20, 20), np.uint8))

    with pytest.raises(InputError, match="same_env=False"):
        agent_on(dot_run, env=foreign())
    assert extractors(agent_on(dot_run, env=foreign(), same_env=False))
    videos = cswm_rl.write_episodes(tmp_path / "v.h5", ({"frames": episode.frames} for episode in Buffer(dots)))
    assert extractors(agent_on(train_small(videos, steps=1), env=foreign()))
