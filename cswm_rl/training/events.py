"""TensorBoard's event files. PyTorch's writer has a thread of its own, which a full disk kills with a traceback."""

import io
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from cswm_data.files import naming_full_disk


class EventFile:
    def __init__(self, folder: Path, first_step: int) -> None:
        """TensorBoard hides what earlier files hold from ``first_step`` on, since a resumed run repeats that."""
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{int(time.time())}.{os.getpid()}"
        self._append(file_version="brain.Event:2")
        self._append(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalars(self, values: dict[str, float], step: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._append(step=step, summary=Summary(value=entries))

    def add_picture(self, tag: str, pixels: NDArray[np.uint8], step: int) -> None:
        Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
        height, width, channels = pixels.shape
        image = Summary.Image(height=height, width=width, colorspace=channels, encoded_image_string=content.getvalue())
        self._append(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def _append(self, **fields: Any) -> None:
        with naming_full_disk(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
