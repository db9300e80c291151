terms:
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
      The price of brevity, also written λ: the bits of distortion that one more bit of saving costs. For an
      exact escort, mu = 1 / (1 − λ).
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
      A state's place when a layer's states are sorted from the commonest to the rarest.
  overall shape:
    meaning: >-
      The first test of the escort. It sets one layer's commonest state against the next layer's commonest,
      the second against the second, and so on. States that are too rare to measure are left out.
  all ranks:
    meaning: >-
      A comparison of two layers rank by rank, with no state left out. States seen once or twice bias it, so
      it only describes these rows, and gets no interval and no verdict.
  resolved ranks:
    also: [resolved, too rare to measure]
    meaning: >-
      The ranks of the common states. A state is common, or resolved, if enough rows land on it to measure
      its probability. By default that takes 10 rows in the shallower layer.
  head:
    meaning: >-
      The common states of an undersampled pair. A fit to them can refute the escort, but cannot prove it for
      the whole layer.
  by parent:
    also: [state by state]
    meaning: >-
      The stricter test, state by state. Each deeper state is matched with its parent, the shallower state
      that sends it the most rows. This asks whether the very states that were common became commoner.
  undersampled:
    meaning: >-
      Most rows lie in states that are too rare to measure, so no mu is given. It takes more rows or a
      narrower layer.
  verdict:
    also: [holds approximately, at least approximately]
    meaning: >-
      The outcome of a test. The escort "holds" if mu is above 1 and it explains at least 95% of the change,
      and "holds approximately" from 80%. To hold approximately, it may also leave at most 0.1 bits unexplained,
      and misplace at most 5% of the rows. It "fails" if mu is below 1, or if it misses those limits by more than chance. Otherwise the verdict is "cannot tell".
  control:
    meaning: >-
      The same test, made where the effect should be absent. The controls shuffle the weights or the data,
      merge states at random, or take the next layer from an unrelated network. A good fit is evidence only if
      theirs are worse.
  Zipf's law:
    also: [Zipf, power law, alpha, α]
    meaning: >-
      In a power law, the number of states seen k times falls as k^−alpha. Zipf's law is alpha = 2. Song,
      Marsili and Jo report that the layer nearest to it generates best.

analyses:
  mu_fit:
    heading: Is each layer an escort of the one before it?
    about: >-
      Call one layer's shares of the rows q, and the next layer's p. The theory predicts the escort
      p = q^mu / Z, where Z makes the shares add up to 1. This section fits it to each pair of layers.
  tradeoff:
    heading: How near is each layer to the best possible compression?
    about: >-
      To lower a layer's entropy, its distribution must change. The size of that change is the distortion. A
      layer's trade-off curve shows the least that is possible at each entropy. The next layer lies on or above it.
  relevance:
    heading: How informative are the layers?
    about: >-
      A layer's resolution says how finely it tells rows apart. Its relevance says how varied the sizes of its
      states are. One theory holds that the best layers have a high relevance, and follow Zipf's law.
  controls:
    heading: Would the fits look as good without learning?
    about: The same tests are made for the trained model and for each control.
  generation:
    heading: Did the network learn its data?
    about: >-
      Each layer generates new rows, and a separate classifier labels them. A good generator gives each label
      as often as the data does.
  dynamics:
    heading: What changes during training?
    about: Each layer's resolution, relevance and mu after a growing number of epochs.
  analyses:
    heading: The theory's prediction, by layer and setting

metrics:
  share_holding: The share of all pairs of layers in which the escort holds at least approximately.
  share_failing: The share in which it fails.
  mean_mu: The mean of mu over the pairs that can be fitted.
  mean_explained_all_ranks: The mean share explained over all ranks.
  mean_explained_by_parent: The mean share explained, state by state.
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

tables:
  pairs:
    heading: The fit for each pair of layers
    columns:
      status: >-
        "ok" if mu can be fitted. Otherwise most rows lie in rare states ("undersampled"), a layer has under 10
        common states ("too_few_states"), or those are about equally likely ("too_flat").
      mu: The power that best turns the shallower layer's common states into the deeper layer's.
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
      mu_all_ranks: mu over all ranks. It describes these rows, and is no estimate.
      explained_all_ranks: The share of the change that the escort explains over all ranks.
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
  sweep/controls:
    heading: Means for each control
    about: Pages show only the main columns.
    like: [controls, sweep/means]
  sweep/label_cost:
    heading: What labels cost
    about: Each measure is the supervised network's less that of the unsupervised one with the same seed.
    like: [sweep/means]
    columns:
      "*_low": The lower end of the difference's 95% interval over the seeds.
      "*_high": Its upper end.
  figures:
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
  training:
    columns:
      mu: A first fit of mu from the layer below, at a snapshot.
  overview:
    columns:
      95% interval: How far mu could move with other rows from the same source. Another seed may move it further.
      verdict: The outcome of the test of overall shape.
      verdict_by_parent: The outcome of the stricter test, state by state.
  sweep/summary:
    columns:
      mu: The power that best turns the common states of the layer before into this layer's.
  sweep/means:
    columns:
      verdicts: In how many jobs the escort holds at least approximately in overall shape, and in how many it fails.
      verdicts_by_parent: The same for the stricter test, state by state.
      holding: The jobs in which the escort holds at least approximately in overall shape.
      failing: The jobs in which it fails in overall shape.
      holding_by_parent: The jobs in which it holds at least approximately state by state.
      failing_by_parent: The jobs in which it fails state by state.
