# How far can one compress? Each layer's bits against its fidelity, and on tables its readable rules.
adequacy:
  _target_: ratexp.analyses.adequacy.adequacy
  target: 0.8  # the held-out fidelity that counts as adequate
  rules_for: decisions  # what rules tell apart: a layer's states, their decisions, or the labels with no model
  max_conditions: 8  # in one rule; a tree's own paths are never cut
  wording: null  # your sentence and code for a factor, as in {debt: {high: {code: D1, words: Your debts are high}}}
  directions: null  # which way a column may count towards a decision, as in {decline: {debt: high, income: low}}
  min_right: null  # withhold the reasons that are right less often than this
  groups: null  # related columns that are cited as one factor, as in {payments: [PAY_0, PAY_3]}
