# The baseline: one scikit-learn decision tree, cut at several sizes. It needs labels.
_target_: ratexp_tree.Tree
leaves: [256, 128, 64, 32, 16, 8, 4, 2]  # most leaves in each layer, finest first
criterion: gini  # or entropy
