"""The most that a file may hold or declare. Each limit is far above real use; docs/formats.md lists them."""

from math import prod

from cswm_envs.errors import InputError

MOST_FRAMES = 50_000_000
MOST_SOURCE_SIDE = 8192
MOST_PIECE_BYTES = 2**30
"""Of anything that must be in memory at once, such as a chunk, or a column other than the frames."""
MOST_EXPANSION = 5000
"""Unpacked bytes for each stored byte. gzip cannot pass 1,032."""
ALWAYS_ALLOWED_BYTES = 2**26


def require_at_most(amount: int, limit: int, what: str, source: object) -> None:
    if amount > limit:
        raise InputError(f"{source} declares {amount:,} {what}, and the limit is {limit:,}. Split it or shrink it.")


def require_plausible(unpacked_bytes: int, stored_bytes: int, source: object) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * stored_bytes):
        raise InputError(
            f"{source} declares {unpacked_bytes:,} bytes of data in a file of {stored_bytes:,}, and the limit is "
            f"{MOST_EXPANSION:,} times the file's size. It is probably damaged."
        )


def require_fits_memory(shape: tuple[int, ...], item_bytes: int, source: object) -> None:
    require_at_most(prod(shape) * item_bytes, MOST_PIECE_BYTES, "bytes in one piece", source)
