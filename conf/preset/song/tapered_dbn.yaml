# @package model
epochs: 8  # the paper's runs go up to 200
batch_size: 100
learning_rate: 0.1
weight_decay: 1.0e-4
states: probability
init_scale: 96
rate_schedule: late
reconstruction: probability
depth: 12
first_width: 500
last_width: 2
