"""Print scikit-survival's CPU seconds to fit and predict with 10 trees, times ten, and their error."""

import sys
import time

import numpy as np
import pandas as pd
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

train, test = (pd.read_csv(path) for path in sys.argv[1:3])
forest = RandomSurvivalForest(10, min_samples_leaf=15, max_features=4, max_samples=0.632, random_state=0)
start = time.process_time()
forest.fit(train.filter(like="x"), Surv.from_arrays(train["event"], train["time"]))
fitted = time.process_time()
curves = forest.predict_survival_function(test.filter(like="x"), return_array=True)
predicted = time.process_time()
survival = curves[:, np.searchsorted(forest.unique_times_, 5 + 1e-9) - 1]
print(10 * (fitted - start), 10 * (predicted - fitted), np.sqrt(np.mean((survival - test["truth"]) ** 2)))
