# @package model
defaults:
  - /preset/mnist/dbn@_here_
