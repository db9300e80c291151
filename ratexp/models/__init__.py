"""RBMs and Deep Belief Networks. Only training loads torch.

The model: `dbn` is a stack of the machines in `rbm`, each of which passes `states` up to the next. `options`
has the limits on its arguments, and `storage` its files.

Training: `greedy` goes through the layers. For each, `lightning` runs the epochs of a `learner`, whose
updates one of the `engines` carries out by the `recipe`. `snapshots` measures a layer on the way.
`lightning_model` trains any other network, such as a plugin's.

A trained machine's distribution: `likelihood` and `equilibrium`, which both use `annealing`.
"""
