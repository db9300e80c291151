# A deep belief network: a stack of Bernoulli RBMs, trained one after another.
_target_: ratexp.models.dbn.DBN
widths: [64, 48, 32, 24, 16, 12, 8, 4]  # the hidden layers, from the input up
epochs: 10  # for each layer
batch_size: 100
learning_rate: 0.1  # at the start of each layer; it falls linearly to 0
method: pcd  # pcd keeps its Gibbs chains between batches; cd starts them from the data
gibbs_steps: 1  # the k of PCD-k or CD-k
weight_decay: 0.0  # L2 penalty on the weights
states: threshold  # threshold each unit at 1/2, or sample it
