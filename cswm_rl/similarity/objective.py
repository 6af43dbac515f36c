"""Rounds that alternate between grouping the images and training on the groups."""

import copy
import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cswm_rl.data.batches import Batch
from cswm_rl.data.trajectories import Index
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.objective import Objective, Task, encode
from cswm_rl.similarity import surrogates
from cswm_rl.similarity.config import SimilarityConfig
from cswm_rl.similarity.features import Vectors, embeddings
from cswm_rl.similarity.losses import class_loss, poset_loss, triplet_loss
from cswm_rl.similarity.surrogates import UNLABELLED, Classes

log = logging.getLogger(__name__)

POSET_WEIGHT = 5.0


class SimilarityObjective(Objective):
    """The classes are kept in buffers of a fixed size, by row, so that checkpoints hold them."""

    labels: Tensor
    near: Tensor
    medoids: Tensor
    present: Tensor
    capturable = True

    def __init__(self, task: Task, config: SimilarityConfig, starting_features: Callable[[Index], Vectors]) -> None:
        super().__init__(task)
        self._data, self._rows, self._config, self._starting_features = task.data, task.rows, config, starting_features
        rows, most = len(task.data.frame_ids), config.classes or 0
        self._round_starts = {config.steps * number // config.rounds for number in range(config.rounds)}
        self.register_buffer("labels", torch.full((rows,), UNLABELLED))
        self.register_buffer("near", torch.zeros(rows, surrogates.NEAR_MEDOIDS, dtype=torch.long))
        self.register_buffer("medoids", torch.zeros(most, dtype=torch.long))
        self.register_buffer("present", torch.zeros(most, dtype=torch.bool))
        self.classifier = nn.Parameter(torch.zeros(most, task.model.spec.features))

    def prepare(self, model: WorldModel, step: int) -> None:
        if step not in self._round_starts:
            return
        if step:
            features = embeddings(copy.deepcopy(model).eval(), self._data, self._rows)
            classes = surrogates.regrouped(features, self.classes())
            centres = torch.from_numpy(
                np.array([features[classes.labels == label].mean(axis=0) for label in range(len(classes.medoids))])
            )
            length = self.classifier.detach()[self.present].norm(dim=1).mean()
            self.classifier.detach()[: len(centres)] = length * F.normalize(centres).to(length)
        else:
            classes = surrogates.first_classes(
                self._starting_features(self._rows), len(self.present), np.random.default_rng(self._config.seed)
            )
        log.debug(
            "%d classes hold %.0f%% of the images.", len(classes.medoids), 100 * (classes.labels != UNLABELLED).mean()
        )
        count, device = len(classes.medoids), self.labels.device
        repeated = np.arange(self.near.shape[1]) % classes.near.shape[1]
        self.labels[self._rows] = torch.from_numpy(classes.labels).to(device)
        self.near[self._rows] = torch.from_numpy(classes.near[:, repeated]).to(device)
        self.medoids.copy_(torch.from_numpy(np.resize(self._rows[classes.medoids], len(self.medoids))))
        self.present.copy_(torch.arange(len(self.present)) < count)

    def classes(self) -> Classes:
        """Of the training images, in order."""
        labels, near, medoids = (each.cpu().numpy() for each in (self.labels, self.near, self.medoids[self.present]))
        return Classes(labels[self._rows], np.searchsorted(self._rows, medoids), near[self._rows])

    def forward(self, model: WorldModel, batch: Batch) -> dict[str, Tensor]:
        rows, with_posets = batch.rows[:, 0], self._config.loss == "poset"
        shown = torch.cat([rows, self.medoids]) if with_posets else rows
        vectors = encode(model.encoder, batch, shown[:, None], afresh=True).flatten(1)
        samples, labels = vectors[: len(rows)], self.labels[rows]
        with torch.autocast(vectors.device.type, enabled=False):
            if self._config.loss == "triplet":
                return {"triplet": triplet_loss(samples, labels)}
            terms = {
                "classes": class_loss((samples @ self.classifier.T).masked_fill(~self.present, -torch.inf), labels)
            }
            if with_posets:
                near = (self.near[rows][..., None] == torch.arange(len(self.present), device=rows.device)).any(dim=1)
                terms["poset"] = POSET_WEIGHT * poset_loss(samples, vectors[len(rows) :], near, self.present)
            return terms
