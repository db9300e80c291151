# H[s], H[k] and mu in the course of training. Select it when you train: the model takes the snapshots.
dynamics:
  _target_: ratexp.analyses.dynamics.dynamics
  epochs: [0, 1, 2, 5, 10, 20, 50, 100, 200, 500] # those that the training reaches, and always its last
