commands:
  explain:
    run: ratexp.rules.commands.explain
    help: a trained run's reason for each row of a table
  export:
    run: ratexp.rules.commands.export
    help: write a run's rules as SQL, JSON or an MLflow model
