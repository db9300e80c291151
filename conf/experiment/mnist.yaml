# @package _global_
# A ten-layer DBN on all of MNIST.
defaults:
  - override /data: mnist
