# Which submodules ratexp.probe read, and how its result moves with the number of components. It adds this itself.
probe:
  _target_: ratexp.analyses.probe.probe
