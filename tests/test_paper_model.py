"""The paper preset against numbers that the authors' own code produced."""

import numpy as np
import pytest
import torch

from cswm_envs.spec import ActionSpec
from cswm_rl.exchange.paper_checkpoints import our_name
from cswm_rl.models.spec import ModelSpec
from cswm_rl.models.world_model import WorldModel
from cswm_rl.objectives.hinge import HingeOptions, hinge_terms

CASES = {
    "medium_copy_action": ("medium", "copied", 6),
    "small_factored_action": ("small", "factored", 20),
    "large_ignore_action": ("large", "ignored", 1),
}


@pytest.mark.parametrize("case", CASES)
def test_slots_predictions_loss_and_gradients_match(outside_data, case):
    with np.load(outside_data / "reference" / f"{case}.npz") as file:
        reference = {name: torch.from_numpy(array) for name, array in file.items()}
    weights, gradients = (
        {our_name(name.removeprefix(prefix)): value for name, value in reference.items() if name.startswith(prefix)}
        for prefix in ("weight/", "grad/")
    )
    (encoder, mode, actions), (_, slots, size) = CASES[case], reference["eval/state"].shape
    shape = tuple(reference["obs"].shape[1:])
    model = WorldModel(ModelSpec(shape, ActionSpec("discrete", actions), encoder, "paper", mode, slots, size, 64))
    model.load_state_dict(weights)
    model.double().eval()

    state = model.encode(reference["obs"])
    torch.testing.assert_close(state, reference["eval/state"], rtol=1e-6, atol=1e-7)
    change = model.predict(state, reference["action"]) - state
    torch.testing.assert_close(change, reference["eval/delta"], rtol=1e-6, atol=1e-7)

    model.train()
    state, following = model.encode(reference["obs"]), model.encode(reference["next_obs"])
    terms = hinge_terms(
        state, model.predict(state, reference["action"]), following, reference["negative_order"], HingeOptions()
    )
    loss = sum(terms.values())
    loss.backward()
    torch.testing.assert_close(loss, reference["train/loss"], rtol=1e-6, atol=0)
    ours = {name: weight.grad for name, weight in model.named_parameters()}
    torch.testing.assert_close(ours, gradients, rtol=1e-5, atol=1e-7, check_dtype=False)
