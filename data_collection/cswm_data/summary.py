"""What ``cswm inspect`` says of a buffer."""

from typing import Any

import numpy as np

from cswm_data.buffer import Buffer
from cswm_data.schema import to_plain


def summarise_buffer(buffer: Buffer) -> dict[str, Any]:
    """Counts, settings and the digest. It reads every column, so a damaged file raises."""
    columns = {name: buffer.column(name) for name in buffer.column_names if name != "frames"}
    lengths = np.diff(buffer.step_offsets)
    mean_return = float(columns["rewards"].sum(dtype=np.float64)) / len(buffer)
    return {
        "episodes": len(buffer),
        "transitions": buffer.transitions,
        "digest": buffer.digest,
        "frames": len(buffer.frame_hashes),
        "distinct_frames": len(np.unique(buffer.frame_hashes)),
        "frame_shape": list(buffer.info.observation.frame_shape),
        "episode_steps": {
            "min": int(lengths.min()),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "return_mean": mean_return if np.isfinite(mean_return) else None,  # Version 1 took any reward.
        "columns": buffer.column_names,
        "bytes": buffer.path.stat().st_size,
        **to_plain(buffer.info),
    }
