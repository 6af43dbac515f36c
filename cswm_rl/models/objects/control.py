"""Learning which objects the actions move."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cswm_rl.models.objects.finder import Finder
from cswm_rl.models.objects.kinds import shares
from cswm_rl.models.objects.layout import KINDS, LOOKS
from cswm_rl.models.objects.measuring import BANDS
from cswm_rl.models.objects.paths import Paths

FEWEST_PATHS, LEAST_SHARE, LEAST_EVIDENCE = 30, 0.01, 3.0
"""Evidence is in standard errors."""
MOST_OVERLAP, RIVAL_SHARE = 0.25, 0.3
SELDOM, GUISE_SHARE = 0.2, 0.3
RIDGE, PRIOR_PATHS, MOST_ACTIONS = 10.0, 20, 256


def _errors(causes: Tensor, moves: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
    """Each move's squared errors under a linear fit to the other fold, and the mean of the two fits."""
    errors, fits = torch.zeros_like(moves), []
    for test in (folds, ~folds):
        known = causes[~test]
        fits.append(torch.linalg.solve(known.T @ known + RIDGE * torch.eye(known.shape[1]), known.T @ moves[~test]))
        errors[test] = (causes[test] @ fits[-1] - moves[test]).square()
    return errors, (fits[0] + fits[1]) / 2


class _Response(NamedTuple):
    """How one kind answers to the actions."""

    kind: int
    paths: Tensor
    """Marks its own."""
    share: float
    """Of its motion, on the axis where they explain most."""
    merit: float
    gains: Tensor
    """What they explain on each path, as a multiple of the mean."""
    effects: Tensor
    """How far each moves it."""


def _response(kind: int, own: Tensor, paths: Paths, actions: Tensor) -> _Response | None:
    if own.sum() < FEWEST_PATHS or not (own & paths.moved).any():
        return None
    # Moves are capped, so that the jumps of a restart cannot drown the rest.
    most, clips = paths.moves[own & paths.moved].abs().amax(dim=1).quantile(0.8), paths.clips[own]
    moves, earlier = (each[own].clamp(-most, most) / most for each in (paths.moves, paths.earlier_moves))
    earlier, folds, count = F.pad(earlier, (0, 1), value=1), clips % 2 == 0, actions.shape[2]
    without = _errors(earlier, moves, folds)[0]
    errors, fit = _errors(torch.cat([earlier, actions[clips].flatten(1)], dim=1), moves, folds)
    explained = (without - errors).sum(dim=0) / (without.sum(dim=0) + PRIOR_PATHS)
    share, gains = float(explained.max()), (without - errors)[:, explained > explained.max() / 2].sum(dim=1)
    by_clip = torch.bincount(clips, gains)  # Objects in one clip may move as one, and so count once.
    if share <= LEAST_SHARE or by_clip.sum() <= LEAST_EVIDENCE * by_clip.norm():
        return None
    effects = fit[-count:] - fit[-count:].median(dim=0).values * (count > 2)
    shown = len(clips.unique()) ** 2 / len(clips)  # A player is usually there, and alone of its kind.
    return _Response(kind, own, share, share * shown, gains / gains.mean(), effects.norm(dim=1))


def learn_control(finder: Finder, paths: Paths, actions: Tensor) -> None:
    """``actions`` is ``[clips, 3, A]``: the vectors that led to each frame.

    The controlled kind is the one whose move they explain best, beyond what its previous move does. There are several
    if each answers to actions of its own.
    """
    used = actions.abs().sum(dim=(0, 1)).argsort(descending=True, stable=True)[:MOST_ACTIONS]
    kinds, actions = finder.look_kinds[looks := finder.looks_of(paths.traits)], actions[..., used]
    found = (_response(kind, (kinds == kind) & paths.followed_twice, paths, actions) for kind in range(1, KINDS))
    responses, claimed = sorted(filter(None, found), key=lambda each: -each.merit), torch.zeros(len(used))
    for kind, own, share, _, gains, effects in responses:
        if F.cosine_similarity(effects, claimed, dim=0) > MOST_OVERLAP:
            beside = torch.isin(paths.clips[own], paths.clips[kinds == responses[0].kind]).float().mean()
            if beside < SELDOM and share > GUISE_SHARE * responses[0].share:  # The same object, in another guise.
                finder.look_kinds[finder.look_kinds == kind] = responses[0].kind
        elif share >= RIVAL_SHARE or not claimed.any():
            finder.moved_kinds[used[effects > claimed.maximum(effects.max() / 4)]] = kind
            finder.control[kind], claimed = share, claimed.maximum(effects)
            finder.control_by_look += shares(looks[own], gains, LOOKS, PRIOR_PATHS)
            for axis, bands in enumerate((paths.centres[own] * (BANDS / finder.side)).long().clamp(max=BANDS - 1).T):
                finder.control_by_band[kind, axis] = shares(bands, gains, BANDS, PRIOR_PATHS)
