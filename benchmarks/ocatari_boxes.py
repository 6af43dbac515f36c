"""True boxes from Atari's RAM, as OCAtari (Delfosse et al., 2023) reads it. Run by the Python of OCAtari's own venv:

python benchmarks/ocatari_boxes.py GAME IN.npz OUT.npz
"""

import sys
from collections import Counter
from importlib.util import find_spec, module_from_spec

import numpy as np

MOVING_SHARE = 0.02


def true_objects(game, ram, starts):
    """For each frame: the class, whether it is part of the score display, the box, and the place in OCAtari's list."""
    for package in ("ocatari", "ocatari.vision"):  # Their __init__ files import the env and OpenCV.
        sys.modules[package] = module_from_spec(find_spec(package))
    from ocatari.ram.extract_ram_info import detect_objects_ram, init_objects

    for number, cells in enumerate(ram.astype(int)):
        if number in starts:
            objects = init_objects(game, hud=True)
        detect_objects_ram(objects, cells, game, hud=True)
        yield [(each.category, each.hud, each.xywh, place) for place, each in enumerate(objects) if each]


def moving_classes(frames):
    shown, moved, earlier = Counter(), Counter(), {}
    for frame in frames:
        places = {(name, place): box[:2] for name, display, box, place in frame if not display}
        shown.update({name for name, _ in places})
        moved.update({key[0] for key, corner in places.items() if earlier.get(key, corner) != corner})
        earlier = places
    return {name for name in shown if moved[name] > MOVING_SHARE * shown[name]}


def main(game, source, out):
    given = np.load(source)
    frames = list(true_objects(game, given["ram"], set(given["starts"].tolist())))
    targets, width = moving_classes(frames), max(map(len, frames))
    boxes, names = np.full((len(frames), width, 5), np.nan, np.float32), np.zeros((len(frames), width), "U24")
    for number, frame in enumerate(frames):
        for place, (name, display, box, _) in enumerate(frame):
            boxes[number, place], names[number, place] = (*box, name in targets and not display), name
    np.savez_compressed(out, boxes=boxes, names=names)


if __name__ == "__main__":
    main(*sys.argv[1:])
