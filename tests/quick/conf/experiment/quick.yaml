# @package _global_
defaults:
  - override /model: quick
  - override /analysis: []

data:
  samples: 2000
trainer:
  progress: false
