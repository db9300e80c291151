# An ordinary multilayer perceptron. A layer's state says which of its units are positive.
_target_: ratexp_mlp.MLP
widths: [64, 48, 32, 24, 16, 12, 8, 4]  # the hidden layers, from the input up
task: classifier  # needs labels; autoencoder adds the same layers in reverse, and rebuilds the input
activation: tanh  # or relu, whose narrow layers train less reliably
epochs: 10  # 0 leaves the network untrained
batch_size: 100
learning_rate: 0.003  # AdamW's, at the start; it falls linearly to 0
weight_decay: 0.0
snapshots: ${oc.select:analysis.dynamics.epochs,null}  # epochs after which H[s], H[k] and mu are measured
