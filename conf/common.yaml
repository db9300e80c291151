tracking:
  enabled: true
  uri: null  # null: MLFLOW_TRACKING_URI, else mlflow.db in the working folder
  experiment: null  # null: ratexp
