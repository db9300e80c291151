# A deep belief network whose widths change by a constant factor, so that its shape sweeps as numbers.
_target_: ratexp.models.dbn.tapered_dbn
depth: 8  # hidden layers
first_width: 64
last_width: 4
epochs: 10  # for each layer
batch_size: 100
learning_rate: 0.1  # at the start of each layer; it falls linearly to 0
method: pcd  # pcd keeps its Gibbs chains between batches; cd starts them from the data
gibbs_steps: 1  # the k of PCD-k or CD-k
weight_decay: 0.0  # L2 penalty on the weights
states: threshold  # threshold each unit at 1/2, or sample it
