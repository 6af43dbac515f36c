"""Nothing is destroyed before its replacement is whole, and nothing of the user's at all."""

import shutil
from pathlib import Path

import h5py
import pytest

import cswm_rl
from cswm_data.output import FileOutput, FolderOutput, Kind
from cswm_envs.errors import CswmError, InputError
from cswm_rl.agents.progress import StepBar
from cswm_rl.training import loop
from cswm_rl.training.trainer import Trainer

NAMES = ("record", "inner/first", "second")
NOTES = Kind(
    "notes", "record", lambda folder: [folder / name for name in NAMES] * (folder / "record").exists(), ("second",)
)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(out, text, names=NAMES, **options):
    with FolderOutput(out, NOTES, **({"overwrite": False} | options)).writing() as folder:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(text)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("moves", range(3))
def test_a_kill_while_files_change_places_leaves_no_mixture_and_is_made_good(tmp_path, monkeypatch, moves):
    def dying(source, target):
        if next(count) == moves:
            raise Killed
        move(source, target)

    write(out := tmp_path / "out", b"old")
    count, move = iter(range(9)), shutil.move
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(shutil, "move", dying)
        write(out, b"new", overwrite=True)
    assert not (out / "record").exists()
    assert FolderOutput(out, NOTES, False, resume=True).earlier == out
    assert contents(tmp_path) == {f"out/{name}": b"new" for name in NAMES}


def test_a_users_file_that_a_new_result_would_cover_is_kept(tmp_path):
    write(out := tmp_path / "out", b"old")
    (out / "mine").write_bytes(b"mine")
    before = contents(out)
    with pytest.raises(InputError, match="is yours"):
        write(out, b"new", ("record", "mine"), overwrite=True)
    assert contents(out) == before
    (out / "mine").rename(out / "moved")
    write(out, b"", (), resume=True)
    assert contents(out) == {"record": b"new", "mine": b"new", "moved": b"mine"}


def test_a_lock_that_cannot_be_deleted_while_open_stops_nothing(tmp_path, monkeypatch):
    def refusing(path, **options):
        if path.name == ".lock":
            raise PermissionError
        unlink(path, **options)

    unlink = Path.unlink
    monkeypatch.setattr(Path, "unlink", refusing)
    for text in (b"old", b"new"):
        write(tmp_path / "out", text, overwrite=True)
        with FileOutput(tmp_path / "file", True).writing() as temporary:
            temporary.write_bytes(text)
    assert (tmp_path / "file").read_bytes() == (tmp_path / "out/record").read_bytes() == b"new"


IMAGINE = {"rounds": 1, "collect_steps": 100, "train_steps": 1, "imagined_steps": 1, "episodes": 1, "workers": 1}


@pytest.mark.parametrize("verb", ["train", "similarity", "agent", "imagine"])
def test_an_interrupted_overwrite_keeps_the_old_result_and_can_be_finished(
    verb, dots, dot_run, train_small, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "out"
    call = {
        "train": lambda **more: train_small(dots, out=out, steps=2, **more),
        "similarity": lambda **more: cswm_rl.learn_similarity(
            cswm_rl.SimilarityConfig(dots, out=out, steps=2, rounds=1, **more)
        ),
        "agent": lambda **more: cswm_rl.train_agent(
            cswm_rl.AgentConfig(dot_run, out, steps=1, episodes=1, workers=1, **more)
        ),
        "imagine": lambda **more: cswm_rl.imagine(cswm_rl.ImagineConfig(dot_run, out, **IMAGINE, **more)),
    }[verb]
    call()
    mine = ["round-1-notes.txt", "round-7/agent.zip", "round-1/run/notes", "tensorboard/notes", "images.h5"]
    for name in mine:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")
    before = contents(out)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", interrupt)
        patch.setattr(StepBar, "_on_step", interrupt)
        call(seed=1, overwrite=True)
    assert contents(out) == before
    result = call(seed=1, resume=True)
    after, model = contents(out), "agent.zip" if verb in ("agent", "imagine") else "model.safetensors"
    assert after[model] != before[model] and all(after[name] == b"mine" for name in mine)
    assert list(tmp_path.iterdir()) == [out]
    if verb == "imagine":
        assert Path(result["agent"]).exists() and cswm_rl.evaluate(cswm_rl.EvalConfig(result["run"]))["episodes"]


def test_a_diverged_overwrite_leaves_no_trace(dots, train_small, tmp_path):
    before = contents(train_small(dots, out=tmp_path / "run").parent)
    with pytest.raises(CswmError, match="not finite"):
        train_small(dots, out=tmp_path / "run", steps=30, learning_rate=1e9, preset="paper", overwrite=True)
    assert contents(tmp_path) == before


def test_inputs_and_other_programs_files_are_never_replaced(dots, collect_dots, train_small, tmp_path):
    run = train_small(dots, steps=1)
    with pytest.raises(InputError, match="is an input"):
        train_small(dots, out=run, init=run, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        cswm_rl.export(cswm_rl.ExportConfig(run, "torch", run / "config.json", overwrite=True))
    with h5py.File(tmp_path / "theirs.h5", "w") as file:
        file["results"] = [1, 2]
    with pytest.raises(InputError, match="left alone"):
        collect_dots(out=tmp_path / "theirs.h5", overwrite=True)


def test_resuming_needs_no_earlier_run_and_says_when_there_is_nothing(dots, train_small, tmp_path, monkeypatch, caplog):
    def interrupted(trainer):
        if trainer.step == 2:
            raise KeyboardInterrupt
        return update(trainer)

    first, update = train_small(dots, steps=1), Trainer.update
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "update", interrupted)
        train_small(dots, out=tmp_path / "run", init=first, resume=True)
    assert "starts anew" in caplog.text
    unbroken = train_small(dots, init=first)
    shutil.rmtree(first)
    cswm_rl.train(cswm_rl.TrainConfig(out=tmp_path / "run", resume=True))
    for name in ("model.safetensors", "seen.safetensors"):
        assert (tmp_path / "run" / name).read_bytes() == (unbroken / name).read_bytes()
    with pytest.raises(InputError, match="none to resume"):
        cswm_rl.train(cswm_rl.TrainConfig(out=tmp_path / "typo", resume=True))
