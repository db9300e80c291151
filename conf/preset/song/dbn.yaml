# @package model
widths: [500, 250, 120, 60, 30, 25, 20, 15, 10, 5, 3, 2]
epochs: 8  # the paper's runs go up to 200
batch_size: 100
learning_rate: 0.1
weight_decay: 1.0e-4
states: probability
init_scale: 96
rate_schedule: late
reconstruction: probability
