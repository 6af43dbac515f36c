"""A distance between slots that grows with the number of steps between them.

Ranking needs only that states lie apart, so plain distance says little about states that are not neighbours. It
also counts the motion in a stack, which a goal image does not show.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.data.trajectories import Index, Trajectories
from cswm_rl.models.objects.layout import KINDS, PLACE, PRESENT, kinds_of
from cswm_rl.models.world_model import WorldModel
from cswm_rl.simulation.rollouts import EncodedStates

MOST_STEPS, BLOCKS = 20_000, 10
RIDGE = 1e-3


def coordinates(model: WorldModel, slots: Tensor) -> Tensor:
    """Each kind's count and the moments of its places, since the objects' own distance cannot tell far from farther."""
    if not model.spec.has_objects:
        return model.summarise(slots)
    moments = F.pad(torch.cat([slots[..., PLACE], slots[..., PLACE].square()], dim=-1), (1, 0), value=1)
    kinds = F.one_hot(kinds_of(slots), KINDS) * slots[..., PRESENT, None]
    return (kinds.mT @ moments).flatten(-2)


def slow_features(model: WorldModel, data: Trajectories, episodes: Index) -> Tensor:
    """A map from those coordinates onto the directions of slow feature analysis (Wiskott and Sejnowski, 2002), each
    divided by how fast it changes in the data.
    """
    starts = np.random.RandomState(0).permutation(data.window_starts(episodes, 1))[:MOST_STEPS]
    states = EncodedStates(model, data, np.union1d(starts, starts + 1))
    slots, following = (
        torch.cat([coordinates(model, states[block]) for block in np.array_split(rows, BLOCKS)]).double()
        for rows in (starts, starts + 1)
    )
    variances, axes = torch.linalg.eigh(slots.T.cov().view(slots.shape[1], -1))
    whitening = axes / (variances + RIDGE * variances.mean() + 1e-12).sqrt()
    changes = (following - slots) @ whitening
    # Directions in which the slots never vary must not pass for slow ones.
    unused = torch.diag(1 - variances / (variances + RIDGE * variances.mean() + 1e-12))
    speeds, directions = torch.linalg.eigh(changes.T @ changes / len(changes) + 2 * unused)
    return torch.as_tensor(whitening @ directions / (speeds + RIDGE)).float()
