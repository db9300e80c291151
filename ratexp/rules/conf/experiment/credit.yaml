# @package _global_
# Short reasons for the decisions in a table. Give data.path.
defaults:
  - override /data: table
  - override /analysis: [adequacy, mu_fit, tradeoff]

data:
  label: decision
