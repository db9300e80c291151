# @package _global_
# The recipe of Song, Marsili and Jo, on which the talk builds: grey pixels, and probabilities passed up.
defaults:
  - override /data: mnist

data:
  threshold: null
