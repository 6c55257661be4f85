"""A criterion, added in one file as docs/architecture.md says."""

from dataclasses import dataclass

import numpy as np

from sojourn.storage.regime_format.tags import register
from sojourn.survival.criteria import Criterion


@dataclass(frozen=True)
class DiscountedLife(Criterion):
    measure = "discounted life"

    horizon: float
    rate: float

    @property
    def end(self):
        return self.horizon

    def worth(self, time):
        return -np.expm1(-self.rate * np.minimum(time, self.horizon)) / self.rate


register("discounted-life", DiscountedLife)
