# The same fits of mu where nothing was learned, against an unrelated network and on fewer rows, beside those of the trained model.
controls:
  _target_: ratexp.analyses.controls.controls
  # shuffled_columns and unrelated_network each train the model once more
  kinds: [shuffled_weights, shuffled_columns, random_merge, unrelated_network, thinned]
  min_count: 10 # as in mu_fit
