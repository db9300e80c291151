options:
  data=ising: simulated lattices of magnetic spins
