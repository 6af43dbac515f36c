# PPO on a run's frozen encoder in RL Baselines3 Zoo:
#   python -m rl_zoo3.train --algo ppo --env cswm/Run-v0 --gym-packages cswm_rl.sb3 \
#     --env-kwargs "run:'runs/pong'" --conf-file examples/rl_zoo3.yml
cswm/Run-v0:
  policy: CnnPolicy
  policy_kwargs: "__import__('cswm_rl.sb3').sb3.policy_kwargs('runs/pong', net_arch=[256, 256], activation_fn=nn.ReLU)"
  n_timesteps: !!float 1e6
  n_envs: 16
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_1e-3
  gamma: 0.98
  ent_coef: 0.01
