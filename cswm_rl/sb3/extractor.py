"""A run's encoder as an SB3 features extractor."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, get_args

import gymnasium as gym
import safetensors.torch
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from cswm_data.schema import from_json, to_json
from cswm_envs.errors import InputError
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel
from cswm_rl.sb3.lane import Lane
from cswm_rl.sb3.matching import View
from cswm_rl.sb3.readout import Readout, SetReadout
from cswm_rl.training.run_folder import load, new_model, read_record
from cswm_rl.training.tensor_files import tensor_bytes


class SlotExtractor(BaseFeaturesExtractor):
    """Slots, flat or pooled. :func:`policy_kwargs` supplies the arguments.

    They are plain text and bytes, so a saved agent holds all that it needs, and each network that SB3 builds
    (DQN's target, SAC's critics) gets an encoder of its own.
    """

    def __init__(
        self,
        observation_space: gym.Space[Any],
        spec: str,
        view: str,
        weights: bytes,
        frozen: bool = True,
        same_env: bool = True,
        image_key: str | None = None,
        readout: Readout = "flat",
        lane: bytes | None = None,
        has_env: bool = False,
    ) -> None:
        model_spec = from_json(ModelSpec, spec, "The extractor's spec")
        super().__init__(observation_space, model_spec.features)
        parts = observation_space.spaces if isinstance(observation_space, gym.spaces.Dict) else {}
        if (parts or image_key) and image_key not in parts:
            raise InputError(
                f"The env observes {observation_space}, and image_key is {image_key!r}. "
                "Give policy_kwargs an image_key exactly when the observation is a Dict, naming its image."
            )
        seen = from_json(View, view, "The extractor's view")
        seen.require(parts[image_key] if image_key else observation_space, same_env, has_env)
        if readout not in get_args(Readout):
            raise InputError(f"readout must be 'flat' or 'set', not {readout!r}.")
        self.readout: nn.Module = nn.Identity()
        if readout == "set":
            self.readout = SetReadout(observation_space, model_spec.embedding_dim)
            self._features_dim = self.readout.features_dim
        self.lane = None
        if lane:
            self.lane = Lane(model_spec.observation_shape, seen.stack)
            self.lane.load_state_dict(safetensors.torch.load(lane))
            self._features_dim += self.lane.features
        self._image_key = image_key
        self._other_keys = [key for key in parts if key != image_key]
        self._features_dim += sum(gym.spaces.flatdim(parts[key]) for key in self._other_keys)
        self.encoder = new_model(model_spec, seed=0).encoder
        self.encoder.load_state_dict(safetensors.torch.load(weights))
        self.encoder.eval().requires_grad_(not frozen)

    def forward(self, observations: Any) -> Tensor:
        images = observations[self._image_key] if self._image_key else observations
        # SB3 divides by 255 unless the policy has normalize_images=False, and does not tell the extractor.
        pixels = images * torch.where((images > 1).any(), 1.0, 255.0)
        features = [self.readout(self.encoder(pixels).flatten(1)), *([self.lane(pixels)] if self.lane else [])]
        features += [observations[key] for key in self._other_keys]
        return torch.cat([part.flatten(1) for part in features], dim=1)

    def train(self, mode: bool = True) -> Self:
        """Normalisation keeps its pretrained statistics, so that acting and learning see the same features."""
        super().train(mode)
        self.encoder.eval()
        return self

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        """Does nothing: PPO and A2C re-initialise every layer through this method."""
        return self


def policy_kwargs(
    run: str | Path,
    frozen: bool = True,
    *,
    same_env: bool = True,
    image_key: str | None = None,
    readout: Readout = "flat",
    model: WorldModel | None = None,
    lane: Lane | None = None,
    **others: Any,
) -> dict[str, Any]:
    """``policy_kwargs`` for PPO, A2C, DQN or SAC. Call it once for each agent, as A2C and SAC edit the result.

    ``frozen=False`` fine-tunes the encoder. ``same_env=False`` accepts any env whose images have the right shape.
    ``image_key`` names the image in a Dict observation; its other entries are flattened and follow the slots.
    ``readout="set"`` pools the slots through a trainable MLP. ``model`` takes the place of the run's own.
    A ``lane``'s features follow the slots. ``others``, such as ``net_arch``, go to the policy.
    """
    record = read_record(run)
    arguments = {
        "spec": to_json(record.model_spec),
        "view": to_json(View.of(record)),
        "weights": tensor_bytes((model or load(run)).encoder.state_dict()),
        "frozen": frozen,
        "same_env": same_env,
        "image_key": image_key,
        "readout": readout,
        "lane": lane and tensor_bytes(lane.state_dict()),
        "has_env": record.is_playable,
    }
    return {"features_extractor_class": SlotExtractor, "features_extractor_kwargs": arguments} | others
