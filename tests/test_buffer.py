import shutil

import h5py
import numpy as np
import pytest

import cswm_rl
from cswm_data.buffer import Buffer
from cswm_envs.errors import InputError


@pytest.fixture
def copy(dots, tmp_path):
    return shutil.copy(dots, tmp_path / "copy.h5")


def inspect(path):
    return cswm_rl.inspect(cswm_rl.InspectConfig(path))


@pytest.mark.parametrize("column", ["frames", "actions"])
def test_the_digest_covers_frames_and_actions(dots, copy, column):
    assert inspect(copy)["digest"] == inspect(dots)["digest"]
    with h5py.File(copy, "r+") as file:
        file[column][77] = file[column][77] ^ 1
    assert inspect(copy)["digest"] != inspect(dots)["digest"]


@pytest.mark.parametrize("keep", [0, 0.5, 0.99])
def test_a_cut_file_is_refused(copy, keep):
    content = copy.read_bytes()
    copy.write_bytes(content[: int(keep * len(content))])
    with pytest.raises(InputError, match=r"copy\.h5 is damaged"):
        Buffer(copy)


def test_a_flipped_bit_is_noticed(copy):
    with h5py.File(copy) as file:
        chunk = file["frames"].id.get_chunk_info(1)
    content = bytearray(copy.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 4
    copy.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        inspect(copy)


def test_unwritten_frames_are_not_read_as_zeros(copy):
    with h5py.File(copy, "r+") as file:
        count = len(file["frames"])
        file["frames"].resize(10, axis=0)
        file["frames"].resize(count, axis=0)
    with pytest.raises(InputError, match="never written"):
        Buffer(copy)


def test_newer_and_foreign_files_are_named(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="format version 99"):
        Buffer(copy)
    h5py.File(copy, "w").close()
    with pytest.raises(InputError, match="not a cswm-rl buffer"):
        Buffer(copy)


def test_large_frames_come_back_whole_through_plain_h5py_and_a_flipped_bit_is_noticed(pong, tmp_path):
    buffer, blocks = Buffer(pong), []
    buffer.scan_frames(blocks.append)
    with h5py.File(pong) as file:
        assert file["frames"].chunks[1] == 1 and np.array_equal(np.concatenate(blocks), file["frames"])
        chunk = file["frames"].id.get_chunk_info(7)
    content = bytearray(pong.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 4
    (tmp_path / "flipped.h5").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Buffer(tmp_path / "flipped.h5").scan_frames()
