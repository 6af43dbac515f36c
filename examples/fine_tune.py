"""Train DQN on pixels, and fine-tune the pretrained encoder as it learns."""

import argparse

from stable_baselines3 import DQN

from cswm_rl.sb3 import make_env, policy_kwargs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a folder that cswm-train wrote")
parser.add_argument("--steps", type=int, default=100_000)
options = parser.parse_args()

agent = DQN(
    "CnnPolicy",
    make_env(options.run, n_envs=4, seed=0),
    policy_kwargs=policy_kwargs(options.run, frozen=False),
    buffer_size=15_000,  # These take 2.2 GB in Pong. DQN's default is a million.
    learning_starts=1000,
    seed=0,
    verbose=1,
)
agent.learn(options.steps).save("dqn_fine_tuned.zip")
print("Saved dqn_fine_tuned.zip. It holds the encoder, and needs no run folder.")
