# Is each layer an escort of the one below it, and with what mu?
mu_fit:
  _target_: ratexp.analyses.mu_fit.mu_fit
  min_count: 10  # a state is resolved, and enters the fit, when this many samples land on it
  resamples: 199  # bootstrap samples behind each interval and each p-value
  sample_shares: [0.125, 0.25, 0.5, 1.0]  # refit on these shares of the rows
  min_counts: [3, 5, 10, 20, 50]  # refit at these values of min_count
