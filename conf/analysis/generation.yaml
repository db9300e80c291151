# Did it learn? Samples drawn at each layer, their label frequencies, and each RBM's test log-likelihood.
generation:
  _target_: ratexp.analyses.generation.generation
  samples: 1000 # drawn at each layer, each from a Gibbs chain of its own
  gibbs_steps: 400 # for each chain; the first half anneals from independent units
  ais_chains: 20 # each way, where the likelihood cannot be summed exactly
  ais_steps: 3000 # temperatures on the way
