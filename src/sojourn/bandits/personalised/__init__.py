"""Thompson sampling that tailors the arm to each person, on a Cox model with interactions."""
