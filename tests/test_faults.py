"""Real processes that are killed, interrupted, starved of disk, or run side by side.

CSWM_KILLS sets how many random moments each kill test tries.
"""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import CswmError, InputError
from cswm_rl.runs.record import CHECKPOINT, WEIGHTS

KILLS = int(os.environ.get("CSWM_KILLS", 2))
SAVING_OFTEN = (
    "from cswm_rl import cli; from cswm_rl.training import loop; loop.CHECKPOINT_SECONDS = 0.02; exit(cli.main())"
)
TRAIN = [
    "python",
    "-c",
    SAVING_OFTEN,
    "train",
    "--preset",
    "keypoint",
    "--hidden-dim",
    16,
    "--batch-size",
    4,
    "--device",
    "cpu",
    "--out",
    "run",
]
COLLECT = ["cswm-collect", "--env", "Pong", "--steps", 3000, "--max-episode-steps", 200, "--workers", 2]


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def results_after_kills(shell, command, folder, result):
    """An unbroken run's result, and then each of those that were killed at a random moment and resumed."""
    rng = np.random.default_rng(0)
    process = shell.start(*command)
    wait_for(process, folder.exists)
    started = time.monotonic()
    process.communicate()
    working_seconds = time.monotonic() - started
    yield result()
    kills = 0
    while kills < KILLS:
        shutil.rmtree(folder)
        for _ in range(2):  # The second kill hits a resumed run.
            process = shell.start(*command, "--resume")
            wait_for(process, folder.exists)
            time.sleep(rng.uniform(0, working_seconds))
            process.kill()
            process.communicate(timeout=30)  # Workers share the pipe, so this also waits for any orphan.
            kills += process.returncode == -signal.SIGKILL
        shell(*command, "--resume")
        yield result()


def test_a_killed_collection_resumes_to_the_same_digest(shell, tmp_path):
    digests = list(
        results_after_kills(shell, COLLECT, tmp_path / "data", lambda: Buffer(tmp_path / "data/pong.h5").digest)
    )
    assert len(digests) > 1 and len(set(digests)) == 1


def test_killed_training_resumes_to_the_same_weights(shell, tmp_path, dots):
    command = [*TRAIN, "--data", dots, "--steps", 120]
    weights = list(results_after_kills(shell, command, tmp_path / "run", (tmp_path / "run" / WEIGHTS).read_bytes))
    assert len(weights) > 1 and len(set(weights)) == 1


def test_training_has_one_writer_and_readers_and_stops_cleanly_at_ctrl_c(shell, tmp_path, dots, train_small):
    run, process = tmp_path / "run", shell.start(*TRAIN, "--data", dots, "--steps", 10**6)
    wait_for(process, (run / CHECKPOINT).exists)
    with pytest.raises(InputError, match="Another process"):
        train_small(dots, out=run, overwrite=True)
    assert all(cswm_rl.inspect(cswm_rl.InspectConfig(run))["steps_done"] > 0 for _ in range(100))
    os.killpg(process.pid, signal.SIGINT)
    message = process.communicate(timeout=30)[1]
    assert (process.returncode, "--resume" in message, "Traceback" in message) == (130, True, False)


def test_readers_see_the_old_buffer_until_the_new_one_is_whole(shell, tmp_path):
    shell(*COLLECT)
    path = tmp_path / "data/pong.h5"
    old = Buffer(path)
    digests, process = {old.digest}, shell.start(*COLLECT, "--seed", 1, "--overwrite")
    while process.poll() is None:
        try:
            digests.add(Buffer(path).digest)
        except InputError as error:
            assert "replaced" in str(error)
    assert process.returncode == 0 and digests | {Buffer(path).digest} == {old.digest, Buffer(path).digest}
    with pytest.raises(InputError, match="replaced"):
        old.column("actions")


def with_room(size):
    """Writes fail as on a full disk once a file reaches this size."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("room", [2_000, 100_000])
def test_a_full_disk_stops_collection_which_can_then_resume(shell, tmp_path, room):
    assert "Make room" in shell(*COLLECT, code=1, **with_room(room)).stderr
    assert any(tmp_path.glob("data/*.partial/*.piece")) == (room > 2_000)
    shell(*COLLECT, "--resume")
    assert Buffer(tmp_path / "data/pong.h5").transitions == 3000


def test_a_full_disk_stops_training_which_can_then_resume(shell, tmp_path, dots):
    command = [*TRAIN, "--data", dots, "--steps", 50]
    assert "Make room" in shell(*command, code=1, **with_room(40_000)).stderr
    shell(*command, "--resume")
    assert cswm_rl.inspect(cswm_rl.InspectConfig(tmp_path / "run"))["steps_done"] == 50


def test_a_full_disk_stops_an_export_and_keeps_the_old_one(shell, tmp_path, dots, collect_dots, imported):
    shell("cswm", "export", old := collect_dots(episodes=2), "--to", "2019", "--out", "old.h5")
    failed = shell(
        "cswm", "export", dots, "--to", "2019", "--out", "old.h5", "--overwrite", code=1, **with_room(50_000)
    )
    assert "Make room" in failed.stderr and [path.name for path in tmp_path.iterdir()] == ["old.h5"]
    assert imported(tmp_path / "old.h5").transitions == Buffer(old).transitions


def test_a_minari_export_that_would_not_fit_is_refused(tmp_path, dots, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(CswmError, match="Make room"):
        cswm_rl.export(cswm_rl.ExportConfig(dots, "minari", tmp_path / "set"))
    assert not any(tmp_path.iterdir())


def test_a_read_only_data_folder_can_be_trained_on_but_not_written(shell, tmp_path, dots):
    # Root ignores permissions unless it gives up that capability.
    as_user = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"] if os.geteuid() == 0 else []
    if as_user and (sys.platform != "linux" or subprocess.run([*as_user, "true"]).returncode):
        pytest.skip("root cannot give up writing here")
    (folder := tmp_path / "data").mkdir()
    shutil.copy(dots, folder)
    folder.chmod(stat.S_IRUSR | stat.S_IXUSR)
    shell(*as_user, "cswm-train", "--steps", 2, "--preset", "keypoint")
    shell(*as_user, "cswm", "eval", "runs/dots")
    refusal = shell(*as_user, *COLLECT, code=1).stderr
    assert "Permission denied" in refusal and "data/pong.h5" in refusal
