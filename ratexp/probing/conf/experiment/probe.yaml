# @package _global_
# A pretrained network's layers on your own inputs. `ratexp probe` is short for it.
defaults:
  - override /data: inputs
  - override /model: probe

analysis:
  probe:
    _target_: ratexp.analyses.probe.probe
