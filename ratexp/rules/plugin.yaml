components:
  ratexp.analyses.adequacy.adequacy:
    row_keys:
      rules: [layer, rule]
      rules_by_decision: [layer, decision]
    leading: [fidelity, rules, rule_bits, conditions, rule_fidelity]
    # Two settings' layers of one number may differ in bits, so the answer compares their best.
    compared: [headline/best_rule_fidelity, fidelity, rule_fidelity, rule_bits, rules, conditions]
    plotted: false
    conclude: ratexp.rules.pages.conclude
    summary: ratexp.rules.summary.summarize

commands:
  explain:
    run: ratexp.rules.commands.explain
    help: a trained run's reason for each row of a table
  export:
    run: ratexp.rules.commands.export
    help: write a run's rules as SQL, JSON or an MLflow model

format: 1
migrations:
  result: ratexp.rules.migrations.result
