"""Video files, read by FFmpeg through PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cswm_data.hdf5 import damaged
from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_envs.errors import InputError
from cswm_envs.extras import extra_library

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ogv", ".wmv", ".flv")
# FFmpeg goes by content and not by name, and a playlist would make it open other files and addresses.
ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,ogg,asf,flv", "protocol_whitelist": "none"}
MISSING_FRAMES = 2.5  # A file that ends this much before its stated duration was cut.

TimedImages = Iterator[tuple[float, NDArray[Any]]]


def _stream(container: Any, key: str | None, path: Path) -> Any:
    streams = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
    if not streams:
        raise damaged(path, "it has no video")
    numbers = list(map(str, range(len(streams))))
    if (key or len(streams) > 1) and key not in numbers:
        raise InputError(f"The video streams of {path} are {', '.join(numbers)}. Choose one with --key.")
    return streams[int(key or 0)]


def _as_displayed(image: NDArray[Any], frame: Any) -> NDArray[Any]:
    """The display matrix takes (x, y) to (ax + cy, bx + dy), and so can mirror as well as turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    image, across, down = (image, a, d) if abs(a) >= abs(b) else (image.swapaxes(0, 1), c, b)
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


def _values(frame: Any) -> NDArray[Any]:
    if not frame.format.name.startswith("gray"):
        return np.asarray(frame.to_ndarray(format="rgb24"))
    return np.asarray(frame.to_ndarray(format="gray" if frame.format.name == "gray" else "gray16le"))[..., None]


def _images(container: Any, stream: Any, path: Path) -> TimedImages:
    require_at_most(max(stream.width, stream.height), MOST_SOURCE_SIDE, "pixels a side", path)
    stream.codec_context.options = {"err_detect": "crccheck+explode", "max_pixels": str(MOST_SOURCE_SIDE**2)}
    # An edit list may leave out frames, so the index counts what is to come, and the stream's header does not.
    indexed = len(stream.index_entries) if container.format.name.startswith("mov") else 0
    packets, end, moment, step = 0, 0.0, 0.0, 1 / float(stream.guessed_rate or 1)
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        packets += bool(packet.size)
        for frame in packet.decode():
            if frame.is_corrupt or packet.is_corrupt:
                raise damaged(path, f"frame {packets} is corrupt")
            # AVI stores no times of presentation, and the last frames leave the decoder with no time at all.
            ticks = frame.dts if container.format.name == "avi" else frame.pts
            moment = moment + step if ticks is None else float(ticks * stream.time_base)
            yield moment, _as_displayed(_values(frame), frame)
    duration = (container.duration or 0) / 1e6
    if packets not in (stream.frames, indexed) and end < duration - MISSING_FRAMES * step:
        raise damaged(path, f"it ends after {end:.2f} of its {duration:.2f} seconds")
    if packets < indexed:
        raise damaged(path, f"it has {packets} of its {indexed} frames")


def read_video(path: Path, key: str | None) -> TimedImages:
    """Each ``[H, W, C]`` image, with the second at which it appears."""
    av = extra_library("av", "A video file")
    try:
        with (
            path.open("rb") as file,
            av.open(file, container_options=ONLY_THIS_FILE, metadata_errors="replace") as container,
        ):
            yield from _images(container, _stream(container, key, path), path)
    except PermissionError:
        raise
    except (av.FFmpegError, OSError) as error:
        raise damaged(path, error.strerror) from error
