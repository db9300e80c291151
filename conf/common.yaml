tracking:
  enabled: true
  uri: null  # null: MLFLOW_TRACKING_URI, else mlflow.db in the working folder
  experiment: null  # null: MLFLOW_EXPERIMENT_NAME, else ratexp
  name: null  # of the run or the sweep; null: made of its model, data and seed, or of what is swept
  tags: {}  # as in tracking.tags.paper=figure2
