"""The buffers behind a run: finding them again, and checking that they fit together."""

from collections.abc import Sequence
from pathlib import Path

from cswm_data.buffer import Buffer
from cswm_data.episode import BufferInfo
from cswm_envs.errors import InputError
from cswm_rl.runs.record import RunRecord


def require_same_kind(buffer: Buffer, other: BufferInfo | RunRecord, other_name: str | Path) -> None:
    """Refuses a buffer whose frames or actions mean something else. Sticky actions may differ."""
    info = buffer.info
    # An import counts discrete actions up to the largest that it meets.
    fewer = (
        (not info.env or getattr(other, "imported", False))
        and info.actions.kind == other.actions.kind == "discrete"
        and info.actions.size < other.actions.size
    )
    ignored = isinstance(other, RunRecord) and other.imported and other.recipe.action_mode == "ignored"
    if not (info.actions == other.actions or fewer or ignored) or not info.can_show(other.observation):
        raise InputError(
            f"{buffer.path} does not match {other_name}. Collect it with the same settings.\n"
            f"  {buffer.path}: {info.observation}, {info.actions}\n"
            f"  {other_name}: {other.observation}, {other.actions}"
        )


def find_buffers(folder: Path, record: RunRecord) -> list[Buffer]:
    buffers = []
    for source in record.data:
        beside = (folder / str(source.from_run).replace("\\", "/")).resolve()  # Version 1 kept Windows' separators.
        places = [path for path in (beside, source.path) if path.is_file()]
        if not places:
            raise InputError(
                f"{folder} was trained on {source.path}, which is gone. Put it back, as {beside}. "
                "Or give its new place with --data."
            )
        buffers.append(Buffer(places[0]))
    return buffers


def require_unchanged(buffers: Sequence[Buffer], record: RunRecord, folder: Path) -> None:
    if [buffer.digest for buffer in buffers] != [source.digest for source in record.data]:
        names = ", ".join(str(buffer.path) for buffer in buffers)
        raise InputError(
            f"The episodes in {names} are not those that {folder} was trained on. Put those back. "
            "Or give them with --data."
        )
