"""Files that are cut, flipped, foreign or hostile are refused by name, and nothing in them runs."""

import json
import resource
import shutil
import sys
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError
from cswm_rl.runs.record import RECORD, SEEN, WEIGHTS


def flips(path, count):
    """Flips one random bit of the file at a time."""
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.choice(len(content), count, replace=False):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << rng.integers(8)]) + content[place + 1 :])
        yield
    path.write_bytes(content)


def contents(path):
    buffer = Buffer(path)
    return buffer.info, [buffer.column(name).tobytes() for name in buffer.column_names]


def test_no_flipped_bit_in_a_buffer_is_misread(collect_dots):
    path = collect_dots(episodes=3)
    clean, refused = contents(path), 0
    for _ in flips(path, 600):
        try:
            assert contents(path) == clean
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("name", [RECORD, WEIGHTS, SEEN])
def test_no_flipped_bit_or_cut_in_a_run_is_misread(collect_dots, train_small, name):
    run = train_small(collect_dots(episodes=4), steps=1)
    clean = cswm_rl.evaluate(cswm_rl.EvalConfig(run))
    for _ in flips(run / name, 100):
        try:
            assert cswm_rl.evaluate(cswm_rl.EvalConfig(run)) == clean
        except InputError as error:
            assert str(run) in str(error)
    for keep in (100, 0):
        (run / name).write_bytes((run / name).read_bytes()[:keep])
        with pytest.raises(InputError, match=name):
            cswm_rl.evaluate(cswm_rl.EvalConfig(run))


def test_a_newer_run_is_named_and_a_reformatted_one_still_opens(dot_run, tmp_path):
    run = shutil.copytree(dot_run, tmp_path / "run")
    content = json.loads((run / RECORD).read_text())
    (run / RECORD).write_text(json.dumps(content, sort_keys=True, indent=4), newline="\r\n")
    assert cswm_rl.Run(run).record == cswm_rl.Run(dot_run).record
    (run / RECORD).write_text(json.dumps(content | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        cswm_rl.load(run)


def point_outside(file, name, how, other):
    shape, dtype = file[name].shape, file[name].dtype
    with h5py.File(other, "w") as private:
        private["secret"] = file[name][:]
    del file[name]
    if how == "raw storage":
        file.create_dataset(name, shape, dtype, external=[(str(other), 0, h5py.h5f.UNLIMITED)])
    elif how == "virtual":
        layout = h5py.VirtualLayout(shape, dtype)
        layout[:] = h5py.VirtualSource(other, "secret", shape)
        file.create_virtual_dataset(name, layout)
    else:
        file[name if how == "link" else "hop"] = h5py.ExternalLink(other, "secret")
        if how == "soft link":
            file[name] = h5py.SoftLink("/hop")


@pytest.mark.parametrize("how", ["link", "soft link", "raw storage", "virtual"])
def test_a_file_that_points_outside_itself_is_refused(collect_dots, tmp_path, imported, how):
    ours = collect_dots(episodes=2)
    theirs = cswm_rl.export(cswm_rl.ExportConfig(ours, "2019", tmp_path / "old.h5"))
    minari = cswm_rl.export(cswm_rl.ExportConfig(ours, "minari", tmp_path / "set")) / "data" / "main_data.hdf5"
    for path, name, read in (
        (ours, "frames", Buffer),
        (theirs, "1/obs", imported),
        (minari, "episode_1/rewards", imported),
    ):
        with h5py.File(path, "r+") as file:
            point_outside(file, name, how, tmp_path / "private.h5")
        with pytest.raises(InputError, match="points outside"):
            read(path)


def absurd_buffer(path, dots):
    with h5py.File(shutil.copy(dots, path), "r+") as file:
        file["step_offsets"].resize(10**12, axis=0)


def absurd_2019(path, dots):
    with h5py.File(path, "w") as file:
        for name in ("obs", "next_obs", "action"):
            file.create_dataset(f"0/{name}", (10**9, 6, 50, 50)[: 1 if name == "action" else 4], "f8")


def absurd_array(path, dots):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 20, 64, 64)}
        )


def absurd_archive(path, dots):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("frames.npy", bytes(2**26 + 1))


def absurd_picture(path, dots):
    Image.new("1", (9000, 9000)).save(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.parametrize(
    ("name", "write", "verb"),
    [
        ("a.h5", absurd_buffer, "inspect"),
        ("a.h5", absurd_2019, "import"),
        ("a.npy", absurd_array, "import"),
        ("a.npz", absurd_archive, "import"),
        ("a.png", absurd_picture, "import"),
    ],
)
def test_absurd_sizes_are_refused_under_a_cap_on_memory(shell, tmp_path, dots, name, write, verb):
    write(tmp_path / name, dots)
    shell.options["env"]["OPENBLAS_NUM_THREADS"] = "1"
    capped = shell(
        "cswm", verb, name, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**29,) * 2)
    )
    assert name in capped.stderr


def test_an_absurd_model_is_refused(dots, train_small):
    with pytest.raises(InputError, match="limit"):
        train_small(dots, hidden_dim=10**6)


@pytest.mark.parametrize("content", [b"", b"plain text, " * 50])
@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.npz", "a.mp4", "a.gif", "a.txt"])
def test_empty_and_foreign_sources_are_named_and_leave_nothing(tmp_path, imported, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        imported(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_arrays_that_are_cut_pickled_or_not_finite(tmp_path, imported):
    path = tmp_path / "a.npy"
    for array, message in ((np.array([{}, {}]), "pickled"), (np.full((3, 16, 16), np.nan), "NaN")):
        np.save(path, array)
        with pytest.raises(InputError, match=message):
            imported(path)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        imported(path)


def test_a_stored_module_name_is_imported_only_for_the_user_who_typed_it(shell, dot_run, tmp_path):
    script = (
        "import sys; from cswm_rl.sb3 import make_env\n"
        "try: make_env(sys.argv[1])\n"
        "except ValueError as error: print(error)\n"
        "print('toy_envs' in sys.modules)"
    )
    assert shell(sys.executable, "-c", script, dot_run).stdout == "True\n"
    shell.options["env"] |= {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert shell(sys.executable, "-c", script, dot_run).stdout.endswith("write `import toy_envs` first.\nFalse\n")
