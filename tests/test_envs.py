import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

from cswm_envs.atari import AtariGame
from cswm_envs.errors import InputError
from cswm_envs.registration import atari_games
from cswm_envs.resize import Resizer
from cswm_envs.resolve import make, resolve

pytestmark = pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")


@pytest.mark.parametrize(
    ("name", "game", "frame_skip", "sticky"),
    [
        ("Pong", "pong", 4, 0),
        (" pong ", "pong", 4, 0),
        ("PongNoFrameskip-v4", "pong", 4, 0),
        ("PongDeterministic-v4", "pong", 4, 0),
        ("ALE/Pong-v5", "pong", 4, 0.25),
        ("ale_py:ALE/Pong-v5", "pong", 4, 0.25),
        ("cswm/Pong-v0", "pong", 4, 0),
        ("space_invaders", "space_invaders", 3, 0),
        ("Space Invaders", "space_invaders", 3, 0),
        ("SpaceInvadersDeterministic-v4", "space_invaders", 3, 0),
        ("ALE/SpaceInvaders-v5", "space_invaders", 4, 0.25),
        ("Ms. Pac-Man", "ms_pacman", 4, 0),
        ("Q*bert", "qbert", 4, 0),
    ],
)
def test_names_resolve(name, game, frame_skip, sticky):
    settings, spec = resolve(name)[:2]
    assert (settings.id, spec.frame_skip, spec.sticky) == (game, frame_skip, sticky)


def test_every_game_has_a_name():
    games = atari_games()
    assert len(games) > 100
    assert [resolve(game)[0].id for game in games] == games


@pytest.mark.parametrize(
    ("typo", "meant"), [("Pnog", "Pong"), ("spaceinvader", "SpaceInvaders"), ("MovingMINST", "MovingMNIST")]
)
def test_a_typo_gets_suggestions(typo, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        resolve(typo)


@pytest.mark.parametrize("env_id", ["cswm/Pong-v0", "cswm/SpaceInvaders-v0", "cswm/Breakout-v0"])
def test_atari_passes_the_env_checker(env_id):
    check_env(gym.make(env_id))
    check_env(gym.make(env_id, render_mode="rgb_array").unwrapped)


def test_moving_mnist_passes_the_env_checker(digits):
    check_env(gym.make("cswm/MovingMNIST-v0", digits=str(digits)).unwrapped)


def play(env, seed, steps=120):
    frames = [env.reset(seed=seed)[0]]
    frames += [env.step(action)[0] for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps)]
    return np.stack(frames)


@pytest.mark.parametrize("game", ["Freeway", "Frostbite", "Pong", "SpaceInvaders"])
def test_an_episode_does_not_depend_on_the_one_before(game):
    env = make(game, sticky=0.25)
    first = play(env, seed=1)
    assert not np.array_equal(play(env, seed=2), first)
    np.testing.assert_array_equal(play(env, seed=1), first)


@pytest.mark.parametrize("name", ["Breakout", "Pong", "SpaceInvaders"])
def test_the_emulator_steps_as_ales_own_env_does(name):
    ours, theirs = AtariGame(resolve(name)[0].id, noops=0), gym.make(f"ALE/{name}-v5", repeat_action_probability=0)
    play(ours, seed=2, steps=400)
    np.testing.assert_array_equal(play(ours, seed=3), play(theirs, seed=3))


def test_sticky_actions_change_the_game():
    assert not np.array_equal(
        play(make("Pong", kwargs={"noops": 0}), 0), play(make("Pong", kwargs={"noops": 0}, sticky=0.5), 0)
    )


@pytest.mark.parametrize("frame_skip", [1, 4])
def test_pong_starts_in_its_usual_colours(frame_skip):
    env = make("Pong", frame_skip=frame_skip)
    assert {tuple(env.reset(seed=seed)[0][:, 25, 20]) for seed in range(30)} == {(144, 72, 17)}


@pytest.mark.parametrize("name", ["SpaceInvaders", "ALE/SpaceInvaders-v5"])
@pytest.mark.parametrize("seed", [0, 1])
def test_bombs_are_visible_in_space_invaders(name, seed):
    env = make(name).unwrapped
    env.reset(seed=seed)
    assert any((env.step(0)[0] == 142).all(axis=2).any() for _ in range(150))


@pytest.mark.parametrize(("shape", "size"), [((155, 160, 3), (50, 50)), ((17, 23, 1), (16, 19)), ((9, 8, 3), (16, 16))])
def test_resizing_a_stream_equals_resizing_each_image_afresh(shape, size):
    rng, area = np.random.default_rng(0), shape[0] * shape[1]
    image, averaging, lanczos = np.zeros(shape, np.uint8), Resizer(shape, size, "area"), Resizer(shape, size, "lanczos")
    for changed_rows in (shape[0], 3, 0, 1):
        image[rng.permutation(shape[0])[:changed_rows]] = rng.integers(256, size=(changed_rows, *shape[1:]))
        fine = image.repeat(size[0], axis=0).reshape(size[0], shape[0], shape[1], -1).sum(axis=1)
        sums = fine.repeat(size[1], axis=1).reshape(*size, shape[1], -1).sum(axis=2)
        np.testing.assert_array_equal(averaging(image), (2 * sums + area) // (2 * area))
        pillows = Image.fromarray(image.squeeze()).resize(size[::-1], Image.Resampling.LANCZOS)
        np.testing.assert_array_equal(lanczos(image).squeeze(), pillows)


@pytest.mark.parametrize("look", ["chw", "unit", "float", "rgba", "dict", "vector"])
def test_every_way_to_show_an_image_gives_the_same_frames(look):
    plain = play(make("toy_envs:Dot-v0"), 0, steps=10)
    assert len(np.unique(plain, axis=0)) == 11
    np.testing.assert_array_equal(play(make("toy_envs:Dot-v0", kwargs={"look": look}), 0, steps=10), plain)


@pytest.mark.parametrize("control", ["from_one", "multi"])
def test_discrete_actions_count_from_zero(control):
    moved = play(make("toy_envs:Dot", kwargs={"control": control}), 0, steps=10)
    np.testing.assert_array_equal(moved, play(make("toy_envs:Dot"), 0, steps=10))


def test_a_grey_env_stays_grey():
    assert make("toy_envs:Dot-v0", kwargs={"look": "grey"}).reset()[0].shape == (1, 20, 20)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("no_such_module:Dot-v0", {}, "Cannot import 'no_such_module'"),
        ("toy_envs:Dot-v0", {"kwargs": {"control": "text"}}, "action space"),
        ("toy_envs:Dot-v0", {"kwargs": {"colour": 1}}, "colour"),
        ("toy_envs:Dot-v0", {"kwargs": {"look": "mislabelled"}}, "do not fit 0 to 1"),
        ("toy_envs:Dot-v0", {"kwargs": {"look": "vector"}, "pixels": "observation"}, "no pixels"),
        ("Pong", {"crop": (0, 300, 0, 160)}, "does not fit the 210x160 screen"),
        ("Pong", {"kwargs": {"mode": 99}}, "no mode 99"),
    ],
)
def test_unusable_envs_are_refused_by_cause(name, options, cause):
    with pytest.raises(InputError, match=cause):
        make(name, **options).reset(seed=0)
