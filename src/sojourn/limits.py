"""Limits on the size of input, set above what users bring so that a wrong file fails quickly."""

MOST_FILE_BYTES = 4 * 2**30
MOST_COLUMNS = 20_000
MOST_LEVELS = 10_000
MOST_STAGES = 100
MOST_ARMS = 100
MOST_GRID_TIMES = 5_000
MOST_TREES = 100_000
MOST_MODEL_BYTES = 8 * 2**30
#: Of a personalised experiment's model: (arms + 1) times (terms + 1).
MOST_COEFFICIENTS = 600
#: Of one regression. The learners screen their columns, and stay far below it.
MOST_TERMS = 5_000
