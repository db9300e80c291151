defaults:
  - common
  - _self_
  - data: synthetic
  - model: dbn
  - trainer: cpu
  - analysis: [mu_fit, tradeoff, relevance]
  - experiment: default
  # An experiment's model options live apart, so that they reach only the model that has them.
  - optional preset: ${experiment}/${model}
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0

objective:  # what a job returns to a sweeper such as Optuna
  metric: resolution
  layer: null  # null: the deepest layer that has a value

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S_%f}
  output_subdir: null  # Hydra would overwrite it before a used folder can be refused
