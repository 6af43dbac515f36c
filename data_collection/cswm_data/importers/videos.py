"""Video files, read by FFmpeg through PyAV, and animated images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cswm_data.extras import extra_library
from cswm_data.hdf5 import damaged
from cswm_data.importers import pictures
from cswm_data.importers.config import ImportConfig
from cswm_data.importers.source import Clip, Source
from cswm_data.limits import MOST_SOURCE_SIDE, require_at_most
from cswm_envs.resize import Pixels

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ogv", ".wmv", ".flv")
# FFmpeg goes by content and not by name, and a playlist would make it open other files and addresses.
ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,ogg,asf,flv", "protocol_whitelist": "none"}
MISSING_FRAMES = 2.5  # A file that ends this much before its stated duration was cut.


def recognises(path: Path) -> bool:
    suffix = path.suffix.lower()
    return path.is_file() and (suffix in SUFFIXES or (suffix in pictures.SUFFIXES and pictures.is_animated(path)))


def _images(container: Any, path: Path) -> Iterator[Pixels]:
    if not container.streams.video:
        raise damaged(path, "it has no video")
    stream = container.streams.best("video")
    require_at_most(max(stream.width, stream.height), MOST_SOURCE_SIDE, "pixels a side", path)
    stream.codec_context.options = {"err_detect": "crccheck+explode", "max_pixels": str(MOST_SOURCE_SIDE**2)}
    packets, end = 0, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        packets += bool(packet.size)
        for frame in packet.decode():
            if frame.is_corrupt or packet.is_corrupt:
                raise damaged(path, f"frame {packets} is corrupt")
            image = frame.to_ndarray(format="gray" if frame.format.name == "gray" else "rgb24")
            yield np.rot90(np.atleast_3d(image), round(frame.rotation / 90))
    duration = (container.duration or 0) / 1e6
    if packets != stream.frames and end < duration - MISSING_FRAMES / float(stream.guessed_rate or 1):
        raise damaged(path, f"it ends after {end:.2f} of its {duration:.2f} seconds")
    if packets < stream.frames and container.format.name.startswith("mov"):
        raise damaged(path, f"it has {packets} of its {stream.frames} frames")


def _read_video(path: Path) -> Iterator[Pixels]:
    av = extra_library("av", "A video file")
    try:
        with path.open("rb") as file, av.open(file, container_options=ONLY_THIS_FILE) as container:
            yield from _images(container, path)
    except PermissionError:
        raise
    except (av.FFmpegError, OSError) as error:
        raise damaged(path, error.strerror) from error


def read_all(paths: Sequence[Path], config: ImportConfig) -> Source:
    clips = (
        Clip(str(path), _read_video(path) if path.suffix.lower() in SUFFIXES else pictures.read_animation(path))
        for path in paths
    )
    return Source("a video" if len(paths) == 1 else f"{len(paths)} videos", clips)


def read(path: Path, config: ImportConfig) -> Source:
    return read_all([path], config)
