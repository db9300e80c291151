# Noisy copies of the leaves of a tree of binary prototypes. The top branch is the label.
_target_: ratexp.data.synthetic.hierarchy
samples: 30000 # training rows
test_samples: 5000 # held-out rows
bits: 128 # width of a row
branching: [4, 3, 3, 3] # children of each prototype, level by level
flip_rates: [0.25, 0.15, 0.10, 0.07] # chance that a child's bit differs from its parent's, level by level
noise: 0.1 # chance that a sample's bit differs from its leaf's
seed: 0 # draws the tree and the rows; the run's own seed leaves the data alone
