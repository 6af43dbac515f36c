"""Gymnasium envs and the observation spec. Importing this package registers the ``cswm/`` ids.

>>> import gymnasium, cswm_envs
>>> gymnasium.make("cswm/Shapes-v0").observation_space.shape
(50, 50, 3)
"""

from cswm_envs.registration import register_envs

register_envs()
