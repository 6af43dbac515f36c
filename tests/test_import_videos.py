"""Arrays, video files and folders of frames, as people really save them."""

import json
import logging
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from cswm_envs.errors import InputError


def moving_squares(count=6, length=12, side=24, channels=3):
    """uint8 [N, T, H, W, C]."""
    rng = np.random.default_rng(0)
    videos = np.zeros((count, length, side, side, channels), np.uint8)
    for video in videos:
        place, speed, colour = rng.integers(side, size=2), rng.choice([-1, 1], 2), rng.integers(60, 256, channels)
        for time, image in enumerate(video):
            image[:6, :6] = colour
            image[:] = np.roll(image, place + time * speed, axis=(0, 1))
    return videos


COLOUR, GREY = moving_squares(), moving_squares(channels=1)


def videos_of(buffer):
    return np.array([episode.frames.transpose(0, 2, 3, 1) for episode in buffer])


def with_alpha(images):
    return np.concatenate([images, np.full_like(images[..., :1], 255)], axis=-1)


ARRAYS = {
    "plain": (COLOUR, COLOUR),
    "0 to 1": (COLOUR / 255, COLOUR),
    "half floats": ((COLOUR / 255).astype(np.float16), COLOUR),
    "floats to 255": (COLOUR.astype(">f4"), COLOUR),
    "int64": (COLOUR.astype(np.int64), COLOUR),
    "Fortran order": (np.asfortranarray(COLOUR), COLOUR),
    "channels first": (COLOUR.transpose(0, 1, 4, 2, 3), COLOUR),
    "RGBA": (with_alpha(COLOUR), COLOUR),
    "time first": (COLOUR.swapaxes(0, 1), COLOUR),
    "one video": (COLOUR[0], COLOUR[:1]),
    "one video, channels first": (COLOUR[0].transpose(0, 3, 1, 2), COLOUR[:1]),
    "one RGBA video, channels first": (with_alpha(COLOUR[0]).transpose(0, 3, 1, 2), COLOUR[:1]),
    "grey": (GREY[..., 0], GREY),
    "grey, time first": (GREY[..., 0].swapaxes(0, 1), GREY),
    "one grey video": (GREY[0, ..., 0], GREY[:1]),
    "masks": (GREY[..., 0] > 0, 255 * (GREY > 0)),
}


@pytest.mark.parametrize("case", ARRAYS)
def test_every_way_to_save_an_array_gives_the_same_videos(tmp_path, imported, case):
    saved, expected = ARRAYS[case]
    with (path := tmp_path / "vidéo 1.NPY").open("wb") as file:
        np.save(file, saved)
    np.testing.assert_array_equal(videos_of(imported(path)), expected)


def test_a_dark_first_video_does_not_set_the_scale(tmp_path, imported):
    videos = COLOUR.copy()
    videos[0] = videos[0] > 0
    np.save(tmp_path / "v.npy", videos.astype(np.float32))
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.npy")), videos)


def test_videos_that_resemble_each_other_are_not_taken_for_time(tmp_path, imported):
    videos = np.repeat(GREY[:1], 6, axis=0)
    videos[:, :, 0, 0, 0] = np.random.default_rng(0).integers(256, size=(6, 1))
    np.save(tmp_path / "v.npy", videos[..., 0])
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.npy")), videos)


@pytest.mark.parametrize(("count", "time_first"), [(7, True), (20, True), (50, True), (20, False)])
def test_real_moving_mnist(outside_data, tmp_path, imported, count, time_first):
    from cswm_envs.moving_mnist import MovingMNIST

    env = MovingMNIST(str(outside_data / "mnist"), "test")
    videos = np.array([[env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(19))] for seed in range(count)])
    np.save(tmp_path / "v.npy", videos[:, :, 0].swapaxes(0, 1) if time_first else videos[:, :, 0])
    np.testing.assert_array_equal([episode.frames for episode in imported(tmp_path / "v.npy")], videos)


@pytest.mark.parametrize(
    ("saved", "flag", "options", "expected"),
    [
        ((GREY > 0).astype(np.uint8), "--pixel-range", {"pixel_range": (0, 1)}, 255 * (GREY > 0)),
        (COLOUR / 127.5 - 1, "--pixel-range", {"pixel_range": (-1, 1)}, COLOUR),
        (COLOUR.astype(np.uint16) * 257, "--pixel-range", {"pixel_range": (0, 65535)}, COLOUR),
        (GREY[:4, ..., 0].swapaxes(0, 1), "--axes", {"axes": "tnhw"}, GREY[:4]),
        (COLOUR // 24, "--pixel-range", {"pixel_range": (0, 17)}, COLOUR // 24 * 15),
        (np.concatenate([COLOUR, GREY], 4), "--planes", {"planes": "all"}, np.concatenate([COLOUR, GREY], 4)),
        (COLOUR.transpose(0, 4, 1, 2, 3), "--axes", {"axes": "NCTHW"}, COLOUR),
    ],
)
def test_what_is_ambiguous_names_its_flag(tmp_path, imported, saved, flag, options, expected):
    np.save(tmp_path / "v.npy", saved)
    with pytest.raises(InputError, match=flag):
        imported(tmp_path / "v.npy")
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.npy", **options)), expected)


def test_an_archive_of_unequal_episodes_keeps_their_order(tmp_path, imported):
    episodes = [COLOUR[number % 6, : 2 + number] for number in range(11)]
    np.savez_compressed(tmp_path / "v.npz", *episodes)
    assert [len(episode) for episode in imported(tmp_path / "v.npz")] == list(range(1, 12))


def test_an_archive_with_actions_and_several_videos(tmp_path, imported, caplog):
    actions = np.arange(6 * 11).reshape(6, 11) % 5
    np.savez(tmp_path / "v.npz", frames=COLOUR, masks=GREY, actions=actions, rewards=np.ones((6, 12)))
    with pytest.raises(InputError, match="--key"):
        imported(tmp_path / "v.npz")
    with caplog.at_level(logging.INFO):
        buffer = imported(tmp_path / "v.npz", key="frames")
    assert "masks" in caplog.text
    assert (buffer.info.actions.size, buffer.column("rewards").sum()) == (5, 66)
    np.testing.assert_array_equal(buffer.column("actions"), actions.ravel())


def save_frames(folder, images, name="frame{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, 1):
        Image.fromarray(image).save(folder / name.format(number))


def test_a_folder_is_read_in_natural_order_without_its_strays(tmp_path, imported, caplog):
    folder = tmp_path / "mes images é"
    save_frames(folder, with_alpha(COLOUR[0]))
    (folder / "frame3.png").rename(folder / "Frame3.PNG")
    Image.fromarray(COLOUR[0, 4]).convert("P", palette=Image.Palette.ADAPTIVE).save(folder / "frame5.png")
    Image.new("RGB", (5, 5)).save(folder / "thumbnail.jpg")
    np.save(folder / "labels.npy", np.arange(12))
    for stray in ("notes.txt", "._frame1.png", ".DS_Store", "Thumbs.db"):
        (folder / stray).write_text("stray")
    with caplog.at_level(logging.INFO):
        np.testing.assert_array_equal(videos_of(imported(folder)), COLOUR[:1])
    assert "thumbnail.jpg" in caplog.text and "notes.txt" in caplog.text


@pytest.mark.parametrize("name", ["episode{}/{{}}.png", "ep{}_frame{{:03}}.bmp"])
def test_episodes_as_folders_or_as_names(tmp_path, imported, name):
    for number, video in zip((1, 2, 10), GREY, strict=False):
        path = tmp_path / "in" / name.format(number)
        save_frames(path.parent, video[..., 0], path.name)
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "in")), GREY[:3])


def test_sixteen_bit_frames(tmp_path, imported):
    save_frames(tmp_path / "in", GREY[0, ..., 0].astype(np.uint16) * 257)
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "in")), GREY[:1])


def test_two_series_or_two_sizes_need_a_flag(tmp_path, imported):
    save_frames(tmp_path / "in", COLOUR[0], "rgb_{}.png")
    save_frames(tmp_path / "in", COLOUR[1], "depth_{}.png")
    with pytest.raises(InputError, match="--glob"):
        imported(tmp_path / "in")
    Image.new("RGB", (48, 48)).save(tmp_path / "in" / "rgb_13.png")
    with pytest.raises(InputError, match="--size"):
        imported(tmp_path / "in", glob="rgb_*")
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "in", glob="rgb_*", size=(24, 24)))[0, :12], COLOUR[0])


def test_a_long_video_is_split_with_no_transition_lost(tmp_path, imported):
    np.save(tmp_path / "v.npy", COLOUR[0])
    episodes = list(imported(tmp_path / "v.npy", max_episode_steps=5))
    assert [len(episode) for episode in episodes] == [5, 5, 1]
    np.testing.assert_array_equal(episodes[1].frames, COLOUR[0, 5:11].transpose(0, 3, 1, 2))


def save_video(path, images, codec="ffv1", pixel_format="bgr0", times=None, prepare=lambda stream: None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, rate=10, width=images.shape[2], height=images.shape[1], pix_fmt=pixel_format
        )
        prepare(stream)
        for time, image in zip(range(len(images)) if times is None else times, images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "error"),
    [
        ("v.MKV", "ffv1", "bgr0", 0),
        ("v.avi", "ffv1", "bgr0", 0),
        ("v é.mp4", "libx264", "yuv420p", 6),
        ("v.avi", "libx264", "yuv420p", 6),
    ],
)
def test_video_files_whole_and_cut(tmp_path, imported, name, codec, pixel_format, error):
    path, images = tmp_path / name, np.concatenate(COLOUR)
    save_video(path, images, codec, pixel_format, movflags="faststart")
    assert np.abs(videos_of(imported(path))[0].astype(int) - images).mean() <= error
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="damaged"):
        imported(path)


def test_a_folder_of_gifs(tmp_path, imported):
    (tmp_path / "in").mkdir()
    for number, video in enumerate(COLOUR):
        first, *others = map(Image.fromarray, video)
        first.save(tmp_path / "in" / f"{number}.gif", save_all=True, append_images=others)
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "in")), COLOUR)


def test_a_playlist_cannot_pull_in_another_file(tmp_path, imported, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_video(tmp_path / "private.mkv", COLOUR[0], "ffv1", "bgr0")
    (tmp_path / "v.mp4").write_text("ffconcat version 1.0\nfile private.mkv\n")
    with pytest.raises(InputError, match=r"v\.mp4"):
        imported(tmp_path / "v.mp4")


def test_large_images_are_scaled_to_fit(tmp_path, imported):
    np.save(tmp_path / "v.npy", np.full((2, 360, 640, 3), 7, np.uint8))
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.npy")), np.full((1, 2, 72, 128, 3), 7))


def test_the_command_imports_and_training_follows(shell, tmp_path):
    np.save(tmp_path / "my videos.npy", COLOUR)
    assert "NTHWC" in shell("cswm", "import", "my videos.npy").stderr
    assert "--overwrite" in shell("cswm", "import", "my videos.npy", code=1).stderr
    shell("cswm-train", "--steps", 2)
    assert "H@1" in shell("cswm", "eval", "runs/my videos").stdout


def test_an_archive_may_hold_more_videos_than_files_may_be_open(shell, tmp_path):
    np.savez(tmp_path / "many.npz", *np.full((150, 3, 16, 16, 3), 200, np.uint8))
    assert "150 episodes" in shell("sh", "-c", "ulimit -n 100 && cswm import many.npz").stderr


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("axis", [1, 3])
def test_a_stack_of_frames_gives_its_newest(tmp_path, imported, axis, order):
    np.save(tmp_path / "v.npy", np.stack([GREY[0, t : t + 9, ..., 0] for t in range(4)[::order]], axis))
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.npy")), GREY[:1, 3:])


def test_deep_images_keep_their_levels(tmp_path, imported):
    levels = GREY[0, ..., 0]
    for name, images in (("int32", levels.astype(np.int32)), ("float", levels / np.float32(255))):
        save_frames(tmp_path / name, images, "{}.tif")
        np.testing.assert_array_equal(videos_of(imported(tmp_path / name)), GREY[:1])
    save_frames(tmp_path / "depth", 800 + 2 * levels.astype(np.uint16))
    with pytest.raises(InputError, match="--pixel-range"):
        imported(tmp_path / "depth")
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "depth", pixel_range=(800, 1310))), GREY[:1])


def save_animation(path, images, **options):
    first, *others = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=others, **options)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_animations_in_a_folder_keep_every_step_also_where_nothing_moves(tmp_path, imported, suffix):
    (tmp_path / "in").mkdir()
    videos = COLOUR[:2, [0, 1, 1, 1, 1, 2, 3, 3, 4, 4]]
    for number, video in enumerate(videos):
        save_animation(tmp_path / "in" / f"{number}.{suffix}", video, duration=100, lossless=True)
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "in")), videos)


def test_an_apngs_poster_is_no_frame(tmp_path, imported):
    save_animation(tmp_path / "v.png", [COLOUR[1, 0], *COLOUR[0]], default_image=True, duration=50)
    np.testing.assert_array_equal(videos_of(imported(tmp_path / "v.png")), COLOUR[:1])


def test_uneven_timing_needs_a_word(tmp_path, imported):
    save_video(tmp_path / "v.mkv", COLOUR[0, :5], times=[0, 1, 2, 5, 6])
    save_animation(tmp_path / "v.gif", COLOUR[0, :5], duration=[100, 100, 250, 100, 100])
    for name, shown in (("v.mkv", [0, 1, 2, 2, 2, 3, 4]), ("v.gif", [0, 1, 2, 2, 2, 3, 4])):
        with pytest.raises(InputError, match="--fps"):
            imported(tmp_path / name)
        np.testing.assert_array_equal(videos_of(imported(tmp_path / name, fps=10))[0], COLOUR[0, shown])
        np.testing.assert_array_equal(videos_of(imported(tmp_path / name, every_frame=True))[0], COLOUR[0, :5])


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_turned_and_mirrored_as_players_show_it(tmp_path, imported, turns, mirror):
    path = tmp_path / "v.mp4"
    save_video(
        path, COLOUR[0], "png", "rgb24", prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirror)
    )
    np.testing.assert_array_equal(
        videos_of(imported(path))[0], np.rot90(COLOUR[0], turns, (1, 2))[:, :, :: -1 if mirror else 1]
    )


def test_an_mp4_that_was_trimmed_by_its_edit_list_and_has_a_latin_1_tag(tmp_path, imported):
    path, images = tmp_path / "v.mp4", np.concatenate(COLOUR)
    save_video(path, images, "png", "rgb24", prepare=lambda stream: stream.container.metadata.update(title="cafe"))
    content = bytearray(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    place = content.index(b"elst") + 12
    content[place : place + 4] = (int.from_bytes(content[place : place + 4]) // 2).to_bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(videos_of(imported(path))[0], images[:36])


@pytest.mark.parametrize(
    "names",
    [
        ("top/ep{}.mkv", "wrist/ep{}.mkv"),
        ("cam0/{}.mkv", "cam1/{}.mkv"),
        ("ep{}_top.mkv", "ep{}_wrist.mkv"),
        ("ep{}/left.mkv", "ep{}/right.mkv"),
    ],
)
def test_parallel_cameras_are_not_episodes_and_the_advice_picks_one(tmp_path, imported, names):
    for number, video in enumerate(COLOUR[:4]):
        (path := tmp_path / "in" / names[number // 2].format(number % 2)).parent.mkdir(parents=True, exist_ok=True)
        save_video(path, video)
    with pytest.raises(InputError, match="--glob") as refusal:
        imported(tmp_path / "in")
    np.testing.assert_array_equal(
        videos_of(imported(tmp_path / "in", glob=str(refusal.value).split("'")[1])), COLOUR[:2]
    )
    assert len(imported(tmp_path / "in", as_episodes=True)) == 4


def test_a_lerobot_video_is_several_episodes(tmp_path, imported):
    for folder in ("videos/top/chunk-000", "meta"):
        (tmp_path / "robot" / folder).mkdir(parents=True)
    (tmp_path / "robot/meta/info.json").write_text(json.dumps({"codebase_version": "v3.0", "total_episodes": 6}))
    save_video(video := tmp_path / "robot/videos/top/chunk-000/file-000.mkv", np.concatenate(COLOUR))
    for source in (tmp_path / "robot", video):
        with pytest.raises(InputError, match=r"LeRobot.*--episode-frames"):
            imported(source)
        np.testing.assert_array_equal(videos_of(imported(source, episode_frames=(12,))), COLOUR)
    for wrong in ((12, 12), (50,), (72, 5)):
        with pytest.raises(InputError, match="--episode-frames"):
            imported(video, episode_frames=wrong)
