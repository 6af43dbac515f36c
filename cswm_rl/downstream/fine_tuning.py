"""Training all of an encoder's weights under a linear head, with every choice made on a part of the labels."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from cswm_rl.data.augmentation import WARP_DRAWS, warp
from cswm_rl.downstream.labelled import Labelled, as_observations
from cswm_rl.models.calibration import calibrate
from cswm_rl.models.world_model import WorldModel
from cswm_rl.optim.optimiser import MuonOptions, Optimiser
from cswm_rl.runtime.hardware import has_fast_bfloat16

BATCH, BLOCK = 64, 128
RATES = (2e-4, 2e-3)
VALIDATION_SHARE = 0.2
CHECKS = 10
CALIBRATION_BATCHES = 4
AVERAGED_SHARE = 0.05  # Of the steps. An average of recent weights can be stopped at any step without a decay.
WARPED_SHARE = 0.5
HEAD_GAIN = 5.0  # The head starts from nothing, and must not be held to the encoder's rate.
SMOOTHING = 0.1


class Classifier(nn.Module):
    def __init__(self, model: WorldModel, classes: int, with_transition: bool) -> None:
        super().__init__()
        self.model, self._with_transition = copy.deepcopy(model).requires_grad_(), with_transition
        self.norm = nn.BatchNorm1d(model.spec.features, affine=False)
        self.weight = nn.Parameter(torch.zeros(classes, model.spec.features))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, observations: Tensor) -> Tensor:
        device = observations.device
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            slots = self.model.encoder(observations)
            slots = self.model.advance(slots, None) if self._with_transition else slots
        return F.linear(HEAD_GAIN * self.norm(slots.flatten(1)), self.weight, self.bias)

    def logits(self, images: Tensor) -> Tensor:
        """At places that are the same for every model."""
        generator, shape = torch.Generator().manual_seed(0), self.model.spec.observation_shape
        with torch.no_grad():
            return torch.cat([self(as_observations(block, shape, generator)) for block in images.split(BLOCK)])


@dataclass(frozen=True, order=True)
class Choice:
    validation_loss: float
    steps: int
    rate: float


def _batch(data: Labelled, shape: tuple[int, int, int], generator: torch.Generator) -> tuple[Tensor, Tensor]:
    device, warped = generator.device, round(WARPED_SHARE * BATCH)
    batch = data[torch.randint(len(data), (BATCH,), generator=generator, device=device)]
    images, draws = batch.images.float(), torch.rand(warped, WARP_DRAWS, generator=generator, device=device)
    images[:warped] = warp(images[:warped], draws)
    return as_observations(images, shape, generator), batch.labels


def _train(
    start: Classifier, data: Labelled, rate: float, most_steps: int, seed: int
) -> Iterator[tuple[int, Classifier]]:
    """Yields the averaged weights, with normalisation that fits them, ``CHECKS`` times."""
    network, generator = copy.deepcopy(start).train(), torch.Generator(data.labels.device).manual_seed(seed)
    decay = 1 - 1 / max(1, AVERAGED_SHARE * most_steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay))
    assert isinstance(average.module, Classifier)
    optimiser, shape = Optimiser(network, MuonOptions(), rate), network.model.spec.observation_shape
    typical = [_batch(data, shape, generator)[0] for _ in range(CALIBRATION_BATCHES)]
    for step in range(1, most_steps + 1):
        observations, labels = _batch(data, shape, generator)
        network.zero_grad()
        F.cross_entropy(network(observations), labels, label_smoothing=SMOOTHING).backward()
        optimiser.clip()
        optimiser.step(min(step / most_steps, MuonOptions.warmup_share))
        average.update_parameters(network)
        if step % max(1, most_steps // CHECKS) == 0:
            calibrate(average.module, typical)
            yield step, average.module


def fine_tune(start: Classifier, data: Labelled, most_steps: int, seed: int, name: str) -> tuple[Classifier, Choice]:
    """Chooses the rate and the length on the first images of ``data``, and then trains on all of them."""
    held, choices = max(len(start.bias), round(VALIDATION_SHARE * len(data))), []
    with tqdm(total=(len(RATES) + 1) * CHECKS, desc=name, unit="check", mininterval=1) as bar:
        for rate in RATES:
            for step, network in _train(start, data[held:], rate, most_steps, seed):
                loss = F.cross_entropy(network.logits(data[:held].images), data[:held].labels)
                choices.append(Choice(float(loss.nan_to_num(torch.inf)), step, rate))
                bar.update()
        best = min(choices)
        for step, network in _train(start, data, best.rate, most_steps, seed):  # noqa: B007
            bar.update()
            if step == best.steps:
                break
        bar.total = bar.n
    return network, best
