terms:
  DBN:
    also: [deep belief network]
    meaning: A deep belief network, which is a stack of RBMs, each trained on the states of the one below.
  RBM:
    meaning: >-
      A restricted Boltzmann machine: one layer of on-off units that learns the distribution of its input,
      and can generate new rows like it.
  Gibbs chain:
    meaning: >-
      A random walk that draws samples from an RBM. It "mixes" when it has forgotten where it started.
  log-likelihood:
    meaning: The log2 of the probability that a model gives to a held-out row. Nearer to 0 is better.

options:
  model.widths: with layers of {} units
  model=dbn: a deep belief network, which learns without labels
  model=tapered_dbn: a deep belief network whose layers narrow evenly
  model=supervised_dbn: a deep belief network that learns the labels too

tables:
  training:
    columns:
      reconstruction_error: The mean squared error of an input that is passed up the layer and down again.
      pseudo_likelihood: A cheap stand-in for the log-likelihood, in nats a row. Nearer to 0 is better.
