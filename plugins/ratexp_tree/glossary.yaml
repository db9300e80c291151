options:
  model=tree: a decision tree, cut at several sizes
