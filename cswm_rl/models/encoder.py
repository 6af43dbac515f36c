"""What every slot encoder offers."""

from torch import Tensor, nn

from cswm_rl.patches import Observations, PatchGrid


class SlotEncoder(nn.Module):
    """Maps N observations, with pixels from 0 to 255, to ``[N, K, D]`` slots."""

    patch_grid: PatchGrid | None = None
    """Set if the encoder also accepts :class:`SharedPatches` on this grid."""

    def adapt(self, frames: Tensor) -> None:
        """Takes what the encoder needs from a sample of training frames, once, before the first step."""

    def forward(self, observations: Observations) -> Tensor:
        raise NotImplementedError

    def attention(self, pixels: Tensor) -> Tensor:
        """``[N, K, h, w]`` maps of where each slot looks, for pictures."""
        raise NotImplementedError

    def with_terms(self, observations: Observations) -> tuple[Tensor, dict[str, Tensor]]:
        """The slots, and any terms that the encoder itself offers to a loss."""
        return self(observations), {}
