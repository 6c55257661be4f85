"""Models of each arm's survival curve at one stage, which the learner can use in its recursion."""
