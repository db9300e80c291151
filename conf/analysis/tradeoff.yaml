# How near is each layer to the best possible compression of the one below it?
tradeoff:
  _target_: ratexp.analyses.tradeoff.tradeoff
  min_count: 10  # a state is resolved, and enters the comparison, when this many samples land on it
  points: 60  # along each curve
