"""Encoders from pixels to slots, one a file."""

from cswm_rl.models.encoders.base import SlotEncoder

__all__ = ["SlotEncoder"]
