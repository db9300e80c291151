# @package _global_
# With model=rules, a table gets many thresholds, among which the search chooses.
data:
  thresholds: 255
