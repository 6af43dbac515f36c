"""Option types that carry their allowed range, which :mod:`cswm_data.schema` enforces."""

from typing import Annotated

from msgspec import Meta

LARGEST_COUNT = 10**10

PositiveInt = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
Count = Annotated[int, Meta(ge=0, le=LARGEST_COUNT)]
Workers = Annotated[int, Meta(ge=1, le=1024)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, lt=1)]
ImageSide = Annotated[int, Meta(ge=16, le=512)]
Weight = Annotated[float, Meta(ge=0, le=1e9)]
