"""Gymnasium envs and the observation spec. Importing this package registers the ``cswm/`` ids.

>>> import gymnasium, cswm_envs
>>> gymnasium.make("cswm/Pong-v0").observation_space.shape
(3, 50, 50)
"""

from cswm_envs.registration import register_envs

register_envs()
