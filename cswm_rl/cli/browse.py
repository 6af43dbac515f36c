"""``cswm browse``."""

from collections.abc import Sequence
from typing import Any

import cswm_rl
from cswm_rl.cli.parsing import report


def _as_text(result: dict[str, Any]) -> str:
    lines = [f"{image['image']:>8}  {image['name']}" for image in result.get("nearest", result.get("between", ()))]
    for each in result.get("classes", ()):
        lines.append(f"{each['medoid']['image']:>8}  {each['medoid']['name']}, the medoid of {len(each['members'])}")
    return "\n".join([*lines, f"Wrote {result['picture']}."])


def main(arguments: Sequence[str]) -> None:
    report(cswm_rl.BrowseConfig, "browse", arguments, lambda config: cswm_rl.browse(config), _as_text)
