# A square Ising lattice with periodic edges. The label is the sign of the magnetisation.
_target_: ratexp_ising.ising
size: 12 # spins along each side
temperature: 2.269 # in units of the coupling; this is the infinite lattice's critical point
samples: 20000 # training rows
test_samples: 4000 # held-out rows
sweeps: 10 # cluster updates between two rows from one chain
seed: 0
