every_run: [ratexp.analyses.pairs.first_fits]

components:
  ratexp.analyses.pairs.first_fits:
    leading: [status, mu]
    compared: [mu]
    plotted: false
    summary: ratexp.analyses.summary.summarize
  ratexp.analyses.mu_fit.mu_fit:
    replaces: [pairs]
    row_keys:
      mu_rivals: [deep, account]
      mu_sensitivity: [deep, varied, samples, min_count]
    leading: [status, mu, 95% interval, verdict, verdict_by_parent, verdicts, verdicts_by_parent]
    compared: [mu, explained, explained_all_ranks, explained_by_parent]
    plotted: false
    conclude: ratexp.analyses.answers.conclude
  ratexp.analyses.tradeoff.tradeoff: &in_the_background
    leading: []
    compared: []
  ratexp.analyses.relevance.relevance: *in_the_background
  ratexp.analyses.controls.controls:
    <<: *in_the_background
    row_keys:
      controls: [deep, control]
  ratexp.analyses.dynamics.dynamics:
    <<: *in_the_background
    row_keys:
      dynamics: [layer, epoch]
  ratexp.analyses.generation.generation:
    leading: [label_distance]
    compared: [label_distance]
    plotted: false

commands:
  rationalize:
    run: ratexp.analyses.commands.rationalize
    help: the best short explanation of a table of outcomes

migrations:
  manifest: ratexp.analyses.migrations.manifest
