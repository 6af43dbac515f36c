"""Telling episodes from parallel views of one episode, such as two cameras, or frames beside their masks."""

import re
from collections import defaultdict
from collections.abc import Mapping

CAMERA = re.compile(r"(cam|camera|view|sensor)[ _.-]?\d+", re.IGNORECASE)


def parallel_pair(lengths: Mapping[str, int | None]) -> list[str]:
    """Two of these relative paths or array names that seem to show the same moments, if most have such a twin.

    Twins have the same length, where that is known, and the same numbers, leaving aside the number of a camera.
    """
    alike = defaultdict(list)
    for name, length in lengths.items():
        bare = CAMERA.sub("camera", re.sub(r"\.[a-zA-Z]\w{1,3}$", "", name))
        alike[tuple(re.findall(r"\d+", bare)) or bare.rpartition("/")[2], length].append(name)
    twins = [names for names in alike.values() if len(names) > 1]
    return twins[0][:2] if 2 * sum(map(len, twins)) > len(lengths) else []
