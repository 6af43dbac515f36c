"""A page in the making. Every figure goes into it, and into a folder as PNG, PDF and CSV."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from cswm_rl.studies.tables import Rows, write_csv

STYLE = {
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}
SHOWN_WIDTH, MOST_ZOOM = 920, 4
FRAME_MILLISECONDS = 100


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _png(pixels: NDArray[np.uint8]) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _shown_width(pixels: NDArray[np.uint8]) -> int:
    return int(min(SHOWN_WIDTH, MOST_ZOOM * pixels.shape[1]))


class Page:
    def __init__(self, folder: Path) -> None:
        self.title, self._folder = "", folder
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self._blocks.append({"kind": "text", "text": text})

    def table(self, rows: Rows) -> None:
        self._blocks.append({"kind": "table", "header": rows[0], "rows": rows[1:]})

    def picture(self, name: str, caption: str, pixels: NDArray[np.uint8]) -> None:
        (self._folder / f"{name}.png").write_bytes(png := _png(pixels))
        self._blocks.append(
            {"kind": "picture", "caption": caption, "source": _embedded(png), "width": _shown_width(pixels)}
        )

    def animation(self, name: str, caption: str, frames: Sequence[NDArray[np.uint8]]) -> None:
        first, *rest = map(Image.fromarray, frames)
        first.save(self._folder / f"{name}.gif", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)
        sources = [_embedded(_png(frame)) for frame in frames]
        self._blocks.append(
            {"kind": "animation", "caption": caption, "sources": sources, "width": _shown_width(frames[0])}
        )

    @contextmanager
    def figure(self, name: str, caption: str, data: Rows, panels: int = 1, columns: int = 3) -> Iterator[list[Any]]:
        """Yields axes to draw ``data`` on."""
        columns = min(columns, panels)
        rows, width = -(-panels // columns), min(9.2, 1.5 + 3.6 * columns)
        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            figure = Figure((width, rows * min(3.2, 0.9 * width / columns)), layout="constrained")
            yield [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
            figure.savefig(self._folder / f"{name}.pdf")
            figure.savefig(png := self._folder / f"{name}.png", dpi=150)
        write_csv(self._folder / f"{name}.csv", data)
        self._blocks.append(
            {"kind": "figure", "caption": caption, "source": _embedded(png.read_bytes()), "width": round(100 * width)}
        )

    def html(self) -> str:
        templates = Environment(
            loader=PackageLoader("cswm_rl.reports", "."), autoescape=True, undefined=StrictUndefined
        )
        return templates.get_template("page.html").render(
            title=self.title, blocks=self._blocks, milliseconds=FRAME_MILLISECONDS
        )
