# @package _global_
# The same network on MNIST with and without labels, compared layer by layer.
defaults:
  - override /data: mnist
  - override /analysis: [mu_fit, tradeoff, adequacy]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: dbn,supervised_dbn
