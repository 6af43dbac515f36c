"""Imagine ten steps with a world model, and compare with what the env really does."""

import argparse

import numpy as np

import cswm_rl
from cswm_rl.sb3 import make_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a folder that cswm-train wrote")
run = parser.parse_args().run

model, env = cswm_rl.load(run), make_env(run, n_envs=8, seed=0)
env.action_space.seed(0)
env.reset()


def random_actions():
    return np.array([env.action_space.sample() for _ in range(env.num_envs)])


for _ in range(30):  # Lets the games get under way.
    observations, *_ = env.step(random_actions())

start = imagined = model.encode(observations)
for _ in range(10):
    actions = random_actions()
    imagined = model.predict(imagined, actions)
    observations, *_ = env.step(actions)

real = model.encode(observations)
print(f"After 10 steps the state has moved by {model.distance(real, start).mean():.2f}.")
print(f"The prediction is off by {model.distance(real, imagined).mean():.2f}.")
