"""RBMs and Deep Belief Networks. Only training loads torch."""
