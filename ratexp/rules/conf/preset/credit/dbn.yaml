# @package model
# The supervised network's widths. The epochs were chosen on a validation part of the training rows.
widths: [64, 32, 24, 20, 16, 12, 8, 4]
epochs: 30
