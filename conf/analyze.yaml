defaults:
  - common
  - _self_
  - analysis: [mu_fit, tradeoff, relevance]

run: null  # a run folder, a sweep folder or an MLflow run id
