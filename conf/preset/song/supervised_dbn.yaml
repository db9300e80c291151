# @package model
defaults:
  - /preset/song/dbn@_here_
