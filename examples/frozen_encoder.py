"""Train PPO on a frozen encoder's slots. Each frame is encoded once, so this is the fastest way."""

import argparse

from stable_baselines3 import PPO

from cswm_rl.sb3 import VecSlots, make_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a folder that cswm-train wrote")
parser.add_argument("--steps", type=int, default=100_000)
options = parser.parse_args()

env = VecSlots(make_env(options.run, n_envs=8, seed=0), options.run)
agent = PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, seed=0, verbose=1)
agent.learn(options.steps).save("ppo_on_slots.zip")
print("Saved ppo_on_slots.zip. It acts on the observations of VecSlots.")
