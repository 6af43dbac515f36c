"""The ``objects`` verb."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from cswm_data.output import FolderOutput, Kind
from cswm_data.schema import checked
from cswm_rl.models.objects.following import successors
from cswm_rl.models.objects.layout import PRESENT, Objects
from cswm_rl.models.world_model import WorldModel
from cswm_rl.runs.run import Run
from cswm_rl.runs.slot_pictures import as_rgb, with_boxes
from cswm_rl.tracking.config import ObjectsConfig
from cswm_rl.tracking.episodes import Blocks, read_episodes

TABLE, VIDEO = "tracks.csv", "objects.gif"
HEADER = (
    "episode",
    "step",
    "track",
    "kind",
    "left",
    "top",
    "width",
    "height",
    "velocity_x",
    "velocity_y",
    "controlled",
)
FRAME_MILLISECONDS, VIDEO_SIDE = 70, 400


def _products(folder: Path) -> list[Path]:
    if not (folder / TABLE).is_file():
        return []
    with (folder / TABLE).open("rb") as file:
        return [folder / TABLE, folder / VIDEO] if file.readline().strip() == ",".join(HEADER).encode() else []


TRACKS = Kind("a folder of cswm objects", TABLE, _products)


def _followed(model: WorldModel, blocks: Blocks) -> Iterator[tuple[NDArray[np.uint8], Objects, NDArray[np.int64]]]:
    """Blocks of an episode's frames, their objects, and each slot's track, numbered from 0."""
    encoder, depth, count = model.object_encoder(), model.spec.stack, 0
    earlier, last, tracks = None, None, np.full(model.spec.num_objects, -1)
    for frames in blocks:
        padded = np.concatenate([frames[[0] * (depth - 1)] if earlier is None else earlier, frames])
        stacks = np.concatenate([padded[lag : lag + len(frames)] for lag in range(depth)], axis=1)
        now = (measured := encoder.measure(torch.from_numpy(stacks))).numpy()
        before, numbers = np.concatenate([0 * now[:1] if last is None else last, now[:-1]]), []
        for objects, places in zip(now, successors(before, now, encoder.finder.side), strict=True):
            tracks, kept = np.full_like(tracks, -1), tracks[places >= 0]
            tracks[places[places >= 0]] = kept
            new = (objects[:, PRESENT] > 0) & (tracks < 0)
            tracks[new], count = count + np.arange(new.sum()), count + int(new.sum())
            numbers.append(tracks)
        earlier, last = padded[1 - depth :], now[-1:]
        yield frames, model.objects(encoder.describe(measured)), np.array(numbers)


def _lines(found: Objects, tracks: NDArray[np.int64], episode: int, first_step: int) -> Iterator[list[float]]:
    steps, slots = found.present.numpy().nonzero()
    lengths = torch.cat([found.boxes, found.velocities], dim=2).double().numpy().round(2)
    columns = (tracks, found.kinds.numpy(), lengths, found.controlled.int().numpy())
    for step, track, kind, own, controlled in zip(
        steps, *(each[steps, slots].tolist() for each in columns), strict=True
    ):
        yield [episode, first_step + step, track, kind, *own, controlled]


def track_objects(config: ObjectsConfig) -> dict[str, Any]:
    """Writes the table and the video, and returns what ``cswm objects --json`` prints."""
    config = checked(config)
    model, spec = (run := Run(config.run)).model, run.record.observation
    moved = model.object_encoder().finder.moved_kinds
    out = config.out or Path("objects", run.path.resolve().name)
    output = FolderOutput(out, TRACKS, config.overwrite, inputs=[config.data] if config.data else [])
    episodes, zoom = read_episodes(run, config), max(1, round(VIDEO_SIDE / max(spec.size)))
    pictures, totals, kinds = list[Image.Image](), Counter[str](), set[int]()
    with output.writing() as folder:
        with (folder / TABLE).open("w", newline="", encoding="utf-8") as file:
            (table := csv.writer(file)).writerow(HEADER)
            for episode, blocks in episodes:
                steps = count = 0
                for frames, found, tracks in _followed(model, blocks):
                    table.writerows(_lines(found, totals["tracks"] + tracks, episode, steps))
                    kinds.update(found.kinds[found.present].tolist())
                    steps, count = steps + len(frames), max(count, 1 + int(tracks.max()))
                    if (room := config.video_frames - len(pictures)) > 0:
                        drawn = with_boxes(as_rgb(frames, spec.palette), found, model.spec.window, zoom)[:room]
                        pictures += [Image.fromarray(each).quantize(method=Image.Quantize.FASTOCTREE) for each in drawn]
                totals.update(episodes=1, frames=steps, tracks=count)
        pictures[0].save(folder / VIDEO, save_all=True, append_images=pictures[1:], duration=FRAME_MILLISECONDS, loop=0)
    control = {str(kind): (moved == kind).nonzero()[:, 0].tolist() for kind in moved.unique().tolist() if kind}
    return {**totals, "kinds": len(kinds), "controlled": control, "table": str(out / TABLE), "video": str(out / VIDEO)}
