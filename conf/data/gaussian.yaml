# Yes-or-no decisions made from correlated Gaussian features, which become threshold bits.
_target_: ratexp.data.gaussian.gaussian_decisions
samples: 30000 # training rows
test_samples: 5000 # held-out rows
features: 20 # only the first four move the decision
thresholds: 3 # bits for each feature, cut at its quantiles
rho: 0.1 # correlation between any two features; from about 0.3 a network soon keeps only their common factor
mixture: false # true mixes two Gaussians with means +1 and -1
rule: linear # linear, additive or piecewise
noise: 0.01 # standard deviation of the noise added to the score
seed: 0 # draws the rows; the run's own seed leaves the data alone
