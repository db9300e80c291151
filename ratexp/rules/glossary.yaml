terms:
  fidelity:
    meaning: >-
      The share of held-out rows whose label is recovered from the explanation alone: from the row's state,
      which answers with its commonest training label, or from the printed rules.
  predicting rule:
    meaning: >-
      A few conditions and the decision that they imply. A row is given the first one that it meets. A set's
      bits say how varied its rules are: 3 bits are like 8 rules in equal use, and a rare rule adds little.
  factor:
    meaning: >-
      A condition on one column that pushes a row towards its real decision. A row's reason is its strongest
      factors, four at most, or else the hard clause that settled it.
  twin:
    meaning: >-
      A column that would explain the decisions as well as the one that a factor cites. Only the model itself
      can show which of the two it reads, so the factor names both.
  hard clause:
    meaning: A few conditions that settle a decision whatever else the row holds, and stop doing so just past their limits.
  weak:
    meaning: A reason is weak if under half of the rows that meet such a reason get its decision, or under min_right if that is set.
  target:
    meaning: The held-out fidelity that counts as good enough. The option analysis.adequacy.target sets it.
  rule:
    meaning: A few conditions, such as "if income <= 900 and debts > 2", and the decision that they imply.
  condition:
    meaning: One printed comparison in a rule, such as income <= 900.

options:
  model=rules: a search for short rules, once for each budget of bits

analyses:
  adequacy:
    heading: How brief can an explanation be and still decide well?
    about: Each layer's length in bits, against its fidelity on held-out rows.

metrics:
  chosen_rule_fidelity: The held-out fidelity of the rules that the answer chose.
  chosen_rule_bits: Their bits.
  worst_recall: Their lowest recall for any decision.
  worst_right: The lowest share of right reasons for any decision.
  best_rule_fidelity: The held-out fidelity of the most faithful rules, a little optimistic as the best of several.
  best_rule_bits: Their bits.
  guess_fidelity: The held-out fidelity of always giving the commonest label.
  adequate_layer: The layer with the fewest bits whose states reach the target fidelity.

tables:
  adequacy:
    open: true
    heading: Each layer's bits and fidelity
    columns:
      bits: The layer's resolution H[s], which is the length of its states as an explanation.
      fidelity: The share of held-out rows whose state's commonest training label is their own.
      fidelity_se: The standard error of fidelity.
      rule_fidelity: The share of held-out rows whose label the printed rules give.
      rule_fidelity_se: The standard error of rule_fidelity.
      rules: The number of predicting rules.
      rule_bits: How varied the rules are, as the entropy of their shares of the training rows. 3 bits are like 8 rules in equal use.
      conditions: The mean number of conditions in a held-out row's rule.
      label_information: The bits that a state tells about a training label. Memorising rows raises it.
      held_out_information: The bits that a state tells about a held-out label, with its label frequencies shrunk by one row. Memorising cannot raise it.
      unseen: The share of held-out rows whose state never occurred in training.
      reconstruction: The mean squared error of a held-out input that is rebuilt from its state alone.
  rule_sizes:
    heading: The sizes compared
    like: [adequacy]
    columns:
      target: Whether the set reaches the target fidelity, beats a guess and serves every decision. If not, why.
  factors:
    heading: The factors
    about: The reason for a row's real decision is its strongest factors. These are counted on the training rows.
    columns:
      decision: The decision that the factor counts towards.
      code: The factor's name, from its column and direction or from your wording. It outlives a refit.
      column: The column that it cites, or the group of columns.
      direction: high, low, middle, missing or a category. A group has any.
      words: Its sentence.
      cited: The share of the decision's rows whose reason has it.
      first: The share whose reason ranks it first.
      clause: The share for which it is part of a hard clause.
      effect: The mean rise in the log odds of the decision, where it is cited outside a hard clause.
  rules:
    heading: The rules
    about: >-
      Each layer is one size of explanation, with its own set of rules. More bits allow more varied rules.
      The chosen set is the briefest that reaches the target, or else the one with the highest fidelity.
    columns:
      rule: The rule's place in the order in which its set is tried.
      reason: The conditions that a row must meet.
      decision: The decision that the rule predicts.
      share: The share of the training rows that are given this rule.
      right: Of the held-out rows that are given this rule, the share that had its decision.
      tested: The number of those held-out rows. With few, right says little.
      length: The number of conditions.
      state: The commonest state among the rule's training rows, by rank from 0.
      in_state: The share of the rule's training rows that are in that state.
      code: A name made from the conditions, which stays the same in every fit that finds them.
      right_alone: Of all held-out rows that meet the rule, earlier rules aside, the share that had its decision.
      tested_alone: The number of held-out rows that meet the rule.
      predicts: True for a predicting rule, and False for a factor's code, whose words are its reason.
  rules_by_decision:
    heading: How well each decision is served
    about: All on held-out rows.
    columns:
      decision: The real decision.
      group: The rows' group, in an audit by group.
      rows: The rows that had it.
      coverage: Of the rows that had this decision, the share that get a reason for it.
      coverage_low: The lower end of coverage's 95% interval.
      coverage_high: The upper end of that interval.
      precision: Of the rows for which the rules predict this decision, the share that had it.
      precision_low: The lower end of precision's 95% interval.
      precision_high: The upper end of that interval.
      recall: Of the rows that had this decision, the share for which the rules predict it.
      recall_low: The lower end of recall's 95% interval.
      recall_high: The upper end of that interval.
      conditions: The mean number of conditions in those rows' reasons.
      conditions_low: The lower end of that mean's 95% interval.
      conditions_high: The upper end of that interval.
      right: Of all the rows that meet such a reason, the share with this decision, or with one that lies beyond it.
      weak: The share of those reasons that are weak, counting those that min_right withholds.
      hold: With a black box, how often it keeps the decision when all but the cited columns come from another row.
  sweep/equal_bits:
    heading: The explainers at equal bits
    about: >-
      For each budget of bits, every job offers its rules with the highest fidelity within it, or its best
      layer if it has no rules. That choice looks at the held-out rows, so the scores are slightly
      optimistic. The budgets end where only one setting goes on, and means.csv has every size.
    like: [sweep/means]
    columns:
      max_bits: The budget, which no job's bits may exceed.
      jobs: The number of jobs that have anything to offer within the budget.
      "*fidelity_se": The standard error of that mean, from the held-out rows and the seeds together.
      interpolated: >-
        The fidelity at exactly this budget, on a straight line between a job's sizes. A lead counts as clear
        only if it is two standard errors above this, so that no setting loses for lacking a size.
