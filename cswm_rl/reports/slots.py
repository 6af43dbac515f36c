"""A run's report: pictures of its slots and of its predictions."""

import numpy as np
import torch

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.world_model import WorldModel
from cswm_rl.reports.page import Page
from cswm_rl.runs.slot_pictures import as_rgb, slot_pictures, tiled
from cswm_rl.simulation.rollouts import EncodedStates

ANIMATED_STEPS, TILES_A_ROW = 50, 7
PREDICTED_STEPS, IMAGINED_WINDOWS, MOST_PLOTTED_SLOTS = 10, 3, 12
MOST_CANDIDATES, PLAYED_WINDOWS = 10_000, 6


def attention(page: Page, model: WorldModel, data: Trajectories, episodes: Index) -> None:
    rows = data.state_rows(episodes[[data.steps[episodes].argmax()]])
    pictures = slot_pictures(model, data, rows[max(0, len(rows) - ANIMATED_STEPS) // 2 :][:ANIMATED_STEPS])
    columns = min(TILES_A_ROW, pictures.shape[1])
    filled = np.pad(pictures, [(0, 0), (0, -pictures.shape[1] % columns), (0, 0), (0, 0), (0, 0)], constant_values=255)
    frames = [tiled(tiles.reshape(-1, columns, *tiles.shape[1:])) for tiles in filled]
    caption = "The frame, and then where each slot looks in it, scaled to that slot's peak."
    if columns == 1:
        boxes = "Each object's box, in the colour of its kind. White marks what the actions control."
        caption = boxes if model.spec.has_objects else "The frame. This encoder gives no maps of attention."
    page.animation("slots", caption, frames)


def imagined_play(page: Page, model: WorldModel, data: Trajectories, episodes: Index) -> None:
    steps = min(PREDICTED_STEPS, int(data.steps[episodes].max()))
    starts = np.random.RandomState(0).permutation(data.window_starts(episodes, steps))[:PLAYED_WINDOWS]
    rows = starts[:, None] + np.arange(steps + 1)
    first = model.encode(data.observations(starts))[:, None]
    path = torch.cat(
        [first, model.rollout(first, None if data.actions is None else data.actions[rows[:, :-1]], steps)], dim=1
    )
    pairs = np.stack([as_rgb(data.frames[rows], data.observation.palette), as_rgb(model.render(path).numpy())], axis=2)
    caption = f"Real play on the left, and on the right what is imagined from its first frame, for {steps} steps."
    page.animation("play", caption, [tiled(pair[None]) for pair in pairs.reshape(-1, *pairs.shape[2:])])
    shown = pairs[:IMAGINED_WINDOWS, :: max(1, steps // 5)].swapaxes(1, 2)
    page.picture(
        "imagined",
        "In each pair of rows, what happened is above what was imagined.",
        tiled(shown.reshape(-1, *shown.shape[2:])),
    )


def predictions(page: Page, model: WorldModel, data: Trajectories, episodes: Index) -> None:
    steps = min(PREDICTED_STEPS, int(data.steps[episodes].max()))
    starts = np.random.RandomState(0).permutation(data.window_starts(episodes, steps))[:IMAGINED_WINDOWS]
    rows, earlier = starts[:, None] + np.arange(steps + 1), data.history_rows(starts, model.spec.memory)
    others = np.random.RandomState(0).permutation(data.state_rows(episodes))[:MOST_CANDIDATES]
    candidates = np.unique(np.concatenate([others, rows.ravel(), earlier.ravel()]))
    slots = EncodedStates(model, data, candidates)
    true, actions = slots[rows], None if data.actions is None else data.actions[rows[:, :-1]]
    predicted = torch.cat([true[:, :1], model.rollout(slots[earlier], actions, steps)], dim=1)

    count, axes_shown = min(model.spec.num_objects, MOST_PLOTTED_SLOTS), [0, min(1, model.spec.embedding_dim - 1)]
    paths = {
        name: path[0, :, :count][..., axes_shown].numpy() for name, path in (("true", true), ("predicted", predicted))
    }
    table = [
        [name, slot, step, *path[step, slot].tolist()]
        for name, path in paths.items()
        for step, slot in np.ndindex(path.shape[:2])
    ]
    caption = f"The first two numbers of each slot over {steps} steps, encoded and predicted from the star."
    with page.figure(
        "paths", caption, [["path", "slot", "step", "first", "second"], *table], count, columns=4
    ) as panels:
        for slot, axes in enumerate(panels):
            for (name, path), style in zip(paths.items(), ("o-", "x--"), strict=True):
                axes.plot(path[:, slot, 1], path[:, slot, 0], style, markersize=4, label=name)
            axes.plot(*paths["true"][0, slot, ::-1], "k*", markersize=10)
            axes.set_title(f"slot {slot}")
        panels[0].legend()

    nearest = candidates[
        torch.cdist(model.summarise(predicted).double(), slots.summaries(candidates).double()).argmin(dim=2).numpy()
    ]
    caption = "In each pair of rows, what happened is above, and below is the real frame nearest to each prediction."
    page.picture(
        "imagined", caption, tiled(as_rgb(data.frames[np.stack([rows, nearest], axis=1).reshape(-1, steps + 1)]))
    )
