# @package model
# Chosen on a validation part of the credit table's training rows.
widths: [64, 32, 24, 20, 16, 12, 8, 4]
epochs: 80
label_weight: 300  # one label must outweigh 264 input bits
learning_rate: 0.003  # about 1 / label_weight
