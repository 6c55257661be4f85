"""Planning an experiment: the theory of explore-then-commit, and answers found by simulation."""
