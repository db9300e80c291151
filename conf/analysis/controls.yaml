# The same fits of mu where nothing was learned, beside those of the trained model.
controls:
  _target_: ratexp.analyses.controls.controls
  kinds: [shuffled_weights, shuffled_columns, random_merge] # shuffled_columns trains the model a second time
  min_count: 10 # as in mu_fit
