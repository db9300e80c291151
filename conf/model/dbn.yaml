# A deep belief network: a stack of Bernoulli RBMs, trained one after another.
_target_: ratexp.models.dbn.DBN
widths: [64, 48, 32, 24, 16, 12, 8, 4]  # the hidden layers, from the input up
epochs: 10  # for each layer; 0 leaves the network untrained
batch_size: 100
learning_rate: 0.1  # at the start of each layer
method: pcd  # pcd keeps its Gibbs chains between batches; cd starts them from the data
gibbs_steps: 1  # the k of PCD-k or CD-k
weight_decay: 0.0  # L2 penalty on the weights
states: threshold  # threshold each unit at 1/2, sample it, or pass its probability up and threshold only to count
init_scale: null  # weights start with variance init_scale / (inputs + units); null is 0.01^2
rate_schedule: linear  # linear falls to 0; constant; late falls only in the last tenth of the epochs
reconstruction: sample  # a Gibbs chain samples its visible units, or keeps their probability
snapshots: ${oc.select:analysis.dynamics.epochs,null}  # epochs after which H[s], H[k] and mu are measured
