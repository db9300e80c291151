# Each layer's commonest states, shown as the mean of the inputs that reach them.
prototypes:
  _target_: ratexp_prototypes.prototypes
  states: 10 # at most so many for each layer
  min_count: 10 # leave out states with fewer training rows, whose mean would give those rows away
