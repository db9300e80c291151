# The one source of definitions. Reports and the manual's glossary are both made from it, and a plugin adds to
# it with a glossary.yaml of the same form (docs/plugins.md). All text is plain: no Markdown, no HTML.

# A report explains a term wherever it, or one of its other spellings, stands in a section's text.
terms:
  layer:
    meaning: >-
      One level of the model, counted from 1. Layer 1 is the most detailed, and later ("deeper") layers are
      meant to be briefer. In a network it is a hidden layer, in a tree one size of tree, and with model=rules
      one set of rules.
  pair of layers:
    also: [pairs of layers, pair]
    meaning: A layer and the next deeper one. "5→6" compares layer 6 with layer 5, and stands at layer 6 in figures and tables.
  state:
    meaning: >-
      What one layer makes of one row of data: a pattern of on and off units, a tree's leaf, or a rule. The
      layer cannot tell apart the rows that share a state.
  bit:
    meaning: >-
      The unit of information: one yes-or-no answer. Naming one of 8 equally common things takes 3 bits, and
      fewer if some are much commoner than others.
  entropy:
    also: ["H[p]", "H[q]"]
    meaning: >-
      How many bits it takes on average to say which outcome occurred, written H. Here it is the length, or
      cost, of an explanation.
  resolution:
    also: ["H[s]"]
    meaning: >-
      H[s], the entropy of a layer's states in bits: how finely the layer tells rows apart. It is 0 if all M
      training rows share one state, and log M if each has its own.
  relevance:
    also: ["H[k]"]
    meaning: >-
      H[k], the entropy in bits of k, the number of rows that share a row's state. It is high when a layer has
      common, middling and rare states, and 0 when all are equally common.
  M:
    meaning: The number of training rows, also called samples.
  q and p:
    also: [q, p]
    meaning: >-
      Two distributions. q is the one to be explained: the share of rows on each state of a layer. p is its
      explanation: the same for the next layer.
  escort:
    meaning: >-
      The distribution p = q^mu / Z: every probability of q is raised to the power mu. With mu above 1, common
      states become commoner and rare ones rarer. Theory shows that no explanation of the same length is
      closer to q.
  mu:
    also: [μ]
    meaning: >-
      The escort's exponent, also written μ. At 1 nothing changes, above 1 the layer is compressed, and below
      1 it is flattened.
  Z:
    meaning: The sum of q^mu over all states. Dividing by it makes the escort's probabilities add up to 1.
  distortion:
    also: ["D(p||q)", "D(p‖q)", divergence, distorts]
    meaning: >-
      D(p||q), the Kullback-Leibler divergence: how far the explanation p is from q, in bits. It is 0 only
      when they are equal.
  lambda:
    also: [λ, shadow price]
    meaning: >-
      The price of brevity, also written λ: the bits of distortion that one more bit of saving costs. It is
      tied to the escort by mu = 1 / (1 − λ).
  trade-off curve:
    also: [above the curve]
    meaning: >-
      For each length of explanation, the least distortion that is possible. The escorts lie on it, and every
      other explanation lies above it.
  share explained:
    also: [explained, explains, accounts for, account for]
    meaning: >-
      How much of the change from one layer to the next the best escort reproduces: 1 − D(p||escort) /
      D(p||q). At 1 (100%) the next layer is exactly an escort, and at 0 the escort is no better than "no
      change".
  the talk:
    meaning: >-
      "Explainability and rationalization in decision theory: a coding theory approach" (Lebese, Wan, Mainali
      and Xie, 2021). It claims that a deep network's middle layers are escorts of the layers below them, and
      that its first and last layers are not.
  rank:
    meaning: >-
      A state's place when a layer's states are sorted from commonest to rarest. Two layers have different
      states, so they are compared rank by rank. That is the matching kindest to the escort.
  all ranks:
    meaning: >-
      The talk's way to compare two layers: by rank, with no state left out. It describes these very rows.
      States seen once or twice bias it, so it gets no interval and no verdict.
  resolved ranks:
    also: [resolved]
    meaning: >-
      A stricter comparison: by rank, but only where the shallower layer has enough rows (10 by default) to
      measure a state's probability.
  head:
    meaning: >-
      The resolved ranks of an undersampled pair. A fit there can refute the escort, but cannot prove it for
      the whole layer.
  by parent:
    also: [state by state]
    meaning: >-
      The strictest comparison, state by state: each deeper state is matched with the shallower state that
      sends it the most rows. It asks whether the same states are sharpened, which is what the theory says.
  undersampled:
    meaning: >-
      Most rows lie in states that are too rare to measure, so no mu is given. It takes more rows or a
      narrower layer.
  verdict:
    also: [holds approximately, at least approximately]
    meaning: >-
      "Holds": the escort compresses, and explains at least 95% of the change. "Holds approximately": at least
      80%. Both also limit the misfit in bits and the rows that go astray. "Fails": it flattens, or misses
      those limits by more than chance. Otherwise, "cannot tell".
  control:
    meaning: >-
      The same fit, made where the effect should be absent: with shuffled weights or data, with states merged
      at random, against an unrelated network, or on fewer rows. A fit is evidence only if it beats these.
  Zipf's law:
    also: [Zipf, power law, alpha, α]
    meaning: >-
      In a power law, the number of states seen k times falls as k^−alpha. Zipf's law is alpha = 2. Song,
      Marsili and Jo report that the layer nearest to it generates best.
  held-out rows:
    also: [held-out, held out]
    meaning: Rows that were kept out of training, so that a score on them shows what to expect on new rows.
  label:
    meaning: The answer that comes with each row, such as an image's digit or the decision in a table.
  fidelity:
    meaning: >-
      The share of held-out rows whose label is recovered from the explanation alone: from the row's state,
      which answers with its commonest training label, or from the printed rules.
  predicting rule:
    meaning: >-
      A few conditions and the decision that they imply. A row is given the first one that it meets. A set's
      bits are the entropy of which rule a row is given, so a rare rule costs little.
  factor:
    meaning: >-
      A condition on one column that pushes a row towards its real decision. A row's reason is its strongest
      factors, four at most, or else the hard clause that settled it.
  hard clause:
    meaning: A few conditions that settle a decision whatever else the row holds, and stop doing so just past their limits.
  weak:
    meaning: A reason is weak if under half of the rows that meet such a reason get its decision, or under min_right if that is set.
  target:
    meaning: The held-out fidelity that counts as good enough. The option analysis.adequacy.target sets it.
  rule:
    meaning: A few conditions, such as "if income <= 900 and debts > 2", and the decision that they are a reason for.
  condition:
    meaning: One printed comparison in a rule, such as income <= 900.
  standard error:
    also: ["±"]
    meaning: >-
      The typical size of an estimate's error from having only so many rows, written after ± unless the text
      says otherwise. It leaves out the spread between seeds, which is often larger.
  seed:
    meaning: >-
      The number that fixes a run's random choices. Runs that differ only in their seed show how much of a
      result is chance.
  job:
    meaning: One run of a sweep, with one value of each swept key.
  setting:
    meaning: The jobs of a sweep that differ only in their seed. Their results are averaged.
  DBN:
    also: [deep belief network]
    meaning: A deep belief network, which is a stack of RBMs, each trained on the states of the one below.
  RBM:
    meaning: >-
      A restricted Boltzmann machine: one layer of on-off units that learns the distribution of its input,
      and can generate new rows like it.
  epoch:
    meaning: One pass of training over all the training rows.
  Gibbs chain:
    meaning: >-
      A random walk that draws samples from an RBM. It "mixes" when it has forgotten where it started.
  log-likelihood:
    meaning: The log2 of the probability that a model gives to a held-out row. Nearer to 0 is better.
  principal component:
    meaning: One of the directions in which a layer's outputs vary most. Their signs make a coarser state.

# What a report calls each data set and each model.
options:
  data=mnist: handwritten digits
  data=fashion_mnist: pictures of clothes
  data=synthetic: invented rows, which are noisy copies of a tree of patterns
  data=gaussian: invented yes-or-no decisions
  data=table: a table
  data=inputs: pictures, texts or numbers as they are
  model=probe: a pretrained network, which is only read
  data=array: an array
  data=images: a folder of pictures
  model=dbn: a deep belief network, which learns without labels
  model=tapered_dbn: a deep belief network whose layers narrow evenly
  model=supervised_dbn: a deep belief network that learns the labels too
  model=rules: a search for short rules, once for each budget of bits

# The heading of each analysis's section, and the lines under it.
analyses:
  layers:
    heading: Distributions and training
    about: How the rows spread over each layer's states, and how training went.
  mu_fit:
    heading: Is each layer an escort of the one below?
    about: >-
      The escort p = q^mu / Z is fitted to each pair of adjacent layers, over all ranks as in the talk, and
      more strictly on the resolved ranks and by parent.
  tradeoff:
    heading: How near is each layer to the best possible compression?
    about: >-
      A shorter explanation has more distortion. Each layer's trade-off curve shows the least that is
      possible, and its slope is −lambda. The next layer is a point on or above it.
  relevance:
    heading: How informative are the layers?
    about: Each layer's relevance against its resolution, and how near its states come to Zipf's law.
  controls:
    heading: Would the fits look as good without learning?
    about: The same fits for the trained model and for each control.
  generation:
    heading: Did the network learn its data?
    about: >-
      Each layer generates new rows, and a separate classifier labels them. A good generator gives each label
      as often as the data does.
  dynamics:
    heading: What changes during training?
    about: Each layer's resolution, relevance and mu after a growing number of epochs.
  adequacy:
    heading: How brief can an explanation be and still decide well?
    about: Each layer's length in bits, against its fidelity on held-out rows.
  probe:
    heading: Which parts of the network were read?
    about: The network was not trained here. The signs of these submodules' outputs are its layers' states.
  sweep:
    heading: How do the jobs compare?
    about: Jobs that differ only in their seed share a setting, and are averaged.

# Single numbers, which also go to MLflow.
metrics:
  pairs_fitted: The pairs of layers that can be fitted on the resolved ranks.
  pairs_holding: Of those, the pairs in which the escort holds at least approximately.
  mean_explained: The share explained on the resolved ranks, averaged over the fitted pairs.
  mean_above_curve: The bits above the trade-off curve, averaged over the fitted pairs.
  most_relevant_layer: The layer with the highest relevance.
  zipf_layer: The layer whose alpha is nearest to 2, however far that is.
  pairs_holding_trained: The trained model's pairs in which the escort holds at least approximately.
  pairs_holding_shuffled_weights: The pairs in which it holds at least approximately with shuffled weights.
  pairs_holding_shuffled_columns: The pairs in which it does for a model trained on shuffled columns.
  pairs_holding_untrained: The pairs in which it does for a probed architecture with new random weights.
  pairs_holding_random_merge: The pairs in which it does when states are merged at random.
  pairs_holding_unrelated_network: The pairs in which it does against an unrelated network's layer.
  pairs_holding_thinned: The pairs in which it does on as few rows as an undersampled pair has for its states.
  classifier_accuracy: The share of held-out rows that the classifier which labels the samples gets right.
  best_generating_layer: The layer whose samples come nearest to the data's label frequencies.
  guess_fidelity: The held-out fidelity of always giving the commonest label.
  adequate_layer: The layer with the fewest bits whose states reach the target fidelity.

# Columns that mean the same in every table, a plugin's too.
columns:
  layer: The layer's number, from 1 at the most detailed.
  shallow: The shallower layer of the pair, whose distribution is q.
  deep: The deeper layer of the pair, whose distribution is p.

# What a sweep's tables add to the name of a column that they average.
suffixes:
  _sd: The standard deviation of {column} between the jobs. Empty for a single job.
  _jobs: The number of jobs that have a value of {column}.

# Each table's heading and columns. It also has the columns of the tables that it is `like`.
tables:
  layers:
    heading: Each layer's size
    columns:
      submodule: Its name in a probed network.
      width: The layer's number of units, or of components in a probed network. For a tree or a set of rules, its number of leaves or rules.
      states: The number of different states that the training rows land on.
      resolution: H[s], the bits that it takes to name a training row's state.
      relevance: H[k], the bits that it takes to say how many rows share that state.
  overview:
    heading: The layers at a glance
    about: A fit between two layers stands on the row of the deeper one.
    like: [layers, pairs, adequacy]
    columns:
      95% interval: The range of mu that sampling error allows. It leaves out the spread between seeds.
      verdict: The test of overall shape. It is made on the resolved ranks, but an undersampled pair can fail on its head.
  pairs:
    heading: The fit for each pair of layers
    columns:
      status: >-
        Whether mu can be fitted on the resolved ranks. ok: yes. undersampled: most rows lie in rare states.
        too_few_states: a layer has under 10 resolved states, which would fit anything. too_flat: the common
        states are about equally likely.
      mu: The exponent of the escort that best turns the shallower layer into the deeper, on the resolved ranks.
      mu_low: The lower end of mu's 95% interval, for sampling error alone.
      mu_high: The upper end of that interval.
      p_value: How often an exact escort would fit this badly by chance. A small value rejects an exact escort.
      residual: D(p||escort), the bits of change that the escort leaves unexplained.
      explained: The share of the change that the escort explains on the resolved ranks, from 0 to 1.
      mu_entropy: A cross-check of mu, from the escort with the deeper layer's entropy.
      mu_slope: Another, from the slope of log p against log q. All three agree only where the escort holds.
      mu_uncorrected: mu before it is corrected for the luck in sorting states by their counts.
      divergence: D(p||q), the whole change between the two layers on the resolved ranks, in bits.
      excess_mass: The share of rows that the deeper layer has on the resolved ranks beyond the escort's.
      explained_with_tail: The share explained when all unresolved ranks count as one more state.
      resolved: The number of resolved ranks.
      shallow_mass: The share of rows that the shallower layer has on the resolved ranks.
      deep_mass: The share of rows that the deeper layer has on the resolved ranks.
      bits_saved: How much lower the deeper layer's resolution is, in bits.
      verdict: Whether the escort holds on the resolved ranks. An undersampled pair may yet fail by verdict_head.
      reason: Why the verdict is what it is.
      mu_all_ranks: mu over all ranks, as in the talk. It describes these rows, and is no estimate.
      explained_all_ranks: The share of the change that the escort explains over all ranks, as in the talk.
      mu_by_parent: mu when states are matched by parent.
      explained_by_parent: The share of the change that the escort explains when states are matched by parent.
      mu_by_parent_low: The lower end of mu_by_parent's 95% interval.
      mu_by_parent_high: The upper end of that interval.
      verdict_by_parent: Whether the escort holds when states are matched by parent.
      reason_by_parent: Why that verdict is what it is.
      mu_head: For an undersampled pair, mu on its head alone.
      mu_head_low: The lower end of mu_head's 95% interval.
      mu_head_high: The upper end of that interval.
      explained_head: The share of the change that the escort explains on the head.
      verdict_head: Whether the escort holds on the head. Only "fails" speaks of the whole layer.
      reason_head: Why that verdict is what it is.
  distributions:
    heading: Each layer's distribution
    about: States with the same count share a row.
    columns:
      first_rank: The rank of the first of these states, from 1 at the commonest.
      last_rank: The rank of the last of them.
      count: The training rows on each of these states.
      probability: That count as a share of all training rows.
  training:
    heading: Training, epoch by epoch
    like: [dynamics]
    columns:
      reconstruction_error: The mean squared error of an input that is passed up the layer and down again.
      pseudo_likelihood: A cheap stand-in for the log-likelihood, in nats a row. Nearer to 0 is better.
  columns:
    heading: How the table was read
    columns:
      column: The column's name in your table.
      kind: What it was taken for, or why it was left out.
      bits: The number of yes-or-no questions about it that the model saw.
      notices: Anything doubtful that was noticed while reading it.
  mu_rivals:
    heading: The escort against other accounts
    about: Each account is fitted to the training rows, and scored on the held-out rows on the resolved ranks.
    columns:
      account: >-
        How the deeper layer is described. escort: q^mu / Z. no change: q. cut-off: q scaled up on its top
        ranks and down on the rest. geometric: falling by a constant ratio. own counts: the deeper layer's own
        training counts, which shows what is left to gain.
      loss: The bits that this account needs to name a held-out row's state. Lower is better.
      excess: That loss less the escort's. It is negative where the rival wins.
      error: The standard error of excess.
  mu_sensitivity:
    heading: How mu moves with the rows and the threshold
    about: A true escort keeps its mu throughout.
    like: [pairs]
    columns:
      varied: Which of the next two columns is being varied.
      samples: The number of training rows in this fit.
      min_count: The rows that a state needs in order to count as resolved.
  tradeoff:
    heading: Each pair's distance from the curve
    about: All on the resolved ranks, and empty unless the status is ok.
    like: [pairs]
    columns:
      q_entropy: H[q], the shallower layer's entropy in bits.
      p_entropy: H[p], the deeper layer's entropy in bits.
      distortion: D(p||q), how far the deeper layer is from the shallower, in bits.
      least_distortion: The least distortion that any explanation with the deeper layer's entropy can have.
      above_curve: The distortion beyond the least possible, in bits. It is 0 for an exact escort.
      price: lambda at the deeper layer's entropy, the bits of distortion that one more bit of saving costs.
  relevance:
    heading: Each layer's relevance and power law
    like: [layers]
    columns:
      relevance_bound: An upper bound on the relevance of any layer with this resolution.
      relevance_random: The relevance that equally likely states give at this resolution.
      power_law: >-
        Whether a power law can be fitted. ok: yes, though it need not fit well. too_few_states: under 50.
        too_few_sizes: under 3 different counts. not_falling: larger counts are no rarer.
      alpha: The power law's exponent. Zipf's law is 2.
      alpha_error: The standard error of alpha.
      k_min: The least count that the fit covers.
      tail_states: The number of states that it covers.
      ks_distance: The Kolmogorov-Smirnov distance between those states and the fitted law. Lower fits better.
  controls:
    heading: The fit for each control and pair
    like: [pairs, tradeoff]
    columns:
      control: >-
        trained: the run itself. shuffled_weights: each layer's weights permuted. shuffled_columns: trained on
        data whose columns were each shuffled. random_merge: the shallower layer's states joined at random.
        untrained: a probed architecture with new random weights.
        unrelated_network: the deeper layer comes from another seed, or the network that you gave. thinned: a well-sampled pair, cut to so
        few rows that it is as undersampled as this one.
      deep_states: The number of states in the deeper layer.
      deep_resolution: The deeper layer's resolution, in bits.
      label_information: The bits that the deeper state tells about a held-out label. It errs low.
      label_information_plug_in: The same, counted on the training rows. It errs high.
      source: Where the layers of unrelated_network and thinned came from.
  generation:
    heading: How well each layer generates
    columns:
      sampler: How the states were drawn, exactly or by Gibbs chains.
      label_distance: The share of the samples' labels that would have to change to match the data's frequencies.
      label_distance_error: The standard error of label_distance.
      label_noise_floor: The distance that a perfect generator stays under 95% of the time.
      label_divergence: The divergence of the samples' label frequencies from the data's, in bits.
      clamped_distance: The distance when real rows' states are passed down, which is what decoding alone costs.
      confidence: The classifier's mean probability for the label that it gives a sample.
      chain_memory: 0 if Gibbs chains forget their first label, and 1 if they keep it. Above 0.2 they do not mix.
      likelihood_method: exact, ais (estimated by annealing), or not_binary, where the input has no likelihood.
      log_likelihood: The mean log-likelihood of this RBM's own held-out input, in bits a row.
      log_likelihood_error: Its standard error between annealing chains.
      log_likelihood_reverse: The same estimate annealed backwards, which tends to err low.
      log_likelihood_independent: The log-likelihood of independent bits, which is the baseline to beat.
  generated_labels:
    heading: How often each label is generated
    columns:
      label: The label that the classifier gives.
      data: Its share of the held-out rows.
      layer *: Its share of the samples from that layer.
  dynamics:
    heading: Each layer during training
    like: [layers, pairs]
    columns:
      epoch: The passes over the training rows so far. A DBN counts them anew for each layer.
  adequacy:
    heading: Each layer's bits and fidelity
    columns:
      bits: The layer's resolution H[s], which is the length of its states as an explanation.
      fidelity: The share of held-out rows whose state's commonest training label is their own.
      fidelity_se: The standard error of fidelity.
      rule_fidelity: The share of held-out rows whose label the printed rules give.
      rule_fidelity_se: The standard error of rule_fidelity.
      rules: The number of predicting rules.
      rule_bits: The entropy of which rule a training row is given, which is the length of the reasons.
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
  predicting_rules:
    heading: Predicting rules
    about: A row gets the first of these that it meets, so each applies only where no earlier one does.
  supporting_rules:
    heading: Supporting rules
    about: >-
      This run was analysed before there were factors. These rules give the reason for a real decision where no
      predicting rule does, and may be right on few of the rows that meet them.
  factors:
    heading: The factors
    about: The reason for a row's real decision is its strongest factors. These are counted on the training rows.
    columns:
      decision: The decision that the factor counts towards.
      code: The factor's name, from its column and direction or from your wording. It outlives a refit.
      column: The column that it cites.
      direction: high, low, middle, missing or a category.
      words: Its sentence.
      cited: The share of the decision's rows whose reason has it.
      first: The share whose reason ranks it first.
      clause: The share for which it is part of a hard clause.
      effect: The mean rise in the log odds of the decision, where it is cited outside a hard clause.
  rules:
    heading: The rules
    about: >-
      Each layer is one size of explanation, with its own set of rules. More bits allow more varied reasons.
      The chosen set is the briefest that reaches the target, or else the one with the highest fidelity.
    columns:
      rule: The rule's place in the order in which its set is tried.
      reason: The conditions that a row must meet.
      decision: The decision that the rule is a reason for.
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
      right: How often those reasons are right, on average, among all the rows that meet them.
      weak: The share of those reasons that are weak, counting those that min_right withholds.
      hold: With a black box, how often it keeps the decision when all but the cited columns come from another row.
  probed:
    heading: The submodule behind each layer
    columns:
      submodule: Its name in the network.
      units: The number of its outputs, after pooling.
      signs_of: Whether a state is the signs of those units, or of their principal components.
  components:
    heading: The result for other numbers of components
    like: [layers, pairs]
    columns:
      components: The number k of principal components whose signs make a state.
  sweep/jobs:
    heading: The jobs
    about: Each job is one run, with a page of its own.
    columns:
      job: The job's number in the sweep, from 0.
      outcome: finished, failed, killed, running, waiting or not started.
      reason: Why it did not finish.
      folder: Its folder, inside the sweep's.
      warnings: The number of warnings on its own page.
      objective: The number by which the search ranked it.
      best: Whether it won the search.
  sweep/summary:
    heading: Every job and layer
    about: A fit between two layers stands on the row of the deeper one. Pages show only the main columns.
    like: [layers, pairs, adequacy, tradeoff, relevance, generation, probed]
    columns:
      job: The job's number in the sweep, from 0.
      width_in: What the width counts, binary units or codes such as a tree's leaves.
  sweep/means:
    heading: Means for each setting and layer
    about: mu and explained are those of the resolved ranks. Pages show only the main columns.
    like: [sweep/summary]
    columns:
      setting: The values of the swept keys, apart from the seed.
      jobs: The number of jobs behind this row.
      holding: The jobs in which the escort holds at least approximately in overall shape.
      failing: The jobs in which it fails there, on the resolved ranks or on the head.
  sweep/controls:
    heading: Means for each control
    about: Pages show only the main columns.
    like: [controls, sweep/means]
  sweep/label_cost:
    heading: What labels cost
    about: Each measure is the supervised network's less that of the unsupervised one with the same seed.
    like: [sweep/means]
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
  figures:
    heading: The numbers behind the figures
    about: Each figure has a CSV beside it, with columns of the tables above and these.
    like:
      [sweep/means, controls, mu_rivals, mu_sensitivity, distributions, training, components]
    columns:
      rank: The state's rank, from 1 at the commonest.
      q: The shallower layer's share of rows at that rank.
      p: The deeper layer's share of rows at that rank.
      escort: The fitted escort's share at that rank.
      series: The line or the set of points that the row belongs to.
      entropy: The explanation's entropy, in bits.
      x: The resolution divided by log M.
      y: The relevance divided by log M.
      k_from: The least count in this bin.
      k_to: The greatest count in this bin.
      m_k: The mean number of states for each count in the bin.
      fitted: The same number under the fitted power law.
      key: The swept key.
      value: Its value.
      source: Where the row came from, such as the layer that generated a sample.
      sample: The sample's number. The columns after it are its inputs.
