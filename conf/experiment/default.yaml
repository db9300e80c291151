# @package _global_
# Every group's own default: a small DBN on the synthetic hierarchy.
