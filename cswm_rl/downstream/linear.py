"""A linear SVM on frozen slots."""

import numpy as np
import torch
from numpy.typing import NDArray

from cswm_rl.downstream.fine_tuning import BLOCK
from cswm_rl.downstream.labelled import Labelled, as_observations
from cswm_rl.models.world_model import WorldModel

EPOCHS = 10
PENALTY = 6.0  # Divided by the number of labels.


def _features(model: WorldModel, data: Labelled, seed: int) -> NDArray[np.float32]:
    generator, shape = torch.Generator().manual_seed(seed), model.spec.observation_shape
    slots = [model.encode(as_observations(block, shape, generator)) for block in data.images.split(BLOCK)]
    return torch.cat(slots).flatten(1).cpu().numpy()


def linear_accuracy(model: WorldModel, train: Labelled, test: Labelled, seed: int) -> float:
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    svm = SGDClassifier(
        alpha=PENALTY / len(train),
        max_iter=EPOCHS,
        tol=None,
        learning_rate="constant",
        eta0=0.01,
        average=True,
        random_state=seed,
    )
    classifier = make_pipeline(StandardScaler(), svm).fit(_features(model, train, seed + 1), train.labels.cpu())
    return float(classifier.score(_features(model, test, 0), test.labels.cpu()))
