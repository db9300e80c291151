seed: 0
objective:
  metric: resolution
  layer: null
data:
  _target_: ratexp.data.synthetic.hierarchy
  samples: 300
  test_samples: 50
  bits: 24
  branching:
  - 4
  - 3
  - 3
  - 3
  flip_rates:
  - 0.25
  - 0.15
  - 0.1
  - 0.07
  noise: 0.1
  seed: 0
model:
  _target_: ratexp.models.dbn.DBN
  widths:
  - 8
  - 4
  epochs: 30
  batch_size: 10
  learning_rate: 0.1
  method: pcd
  gibbs_steps: 1
  weight_decay: 0.0
  states: threshold
trainer:
  accelerator: cpu
  engine: fast
  threads: null
  progress: false
  seeds_at_once: 1
