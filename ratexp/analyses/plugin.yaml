commands:
  rationalize:
    run: ratexp.analyses.commands.rationalize
    help: the best short explanation of a table of outcomes
