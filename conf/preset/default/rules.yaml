# @package _global_
# model=rules has options for some data sets. Only a preset can look up which one was chosen.
defaults:
  - optional /preset/rules@_global_: ${data}
