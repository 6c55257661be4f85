"""What is worked out once for a stage, whatever outcome is modelled and whatever the later stages do."""

from collections.abc import Collection
from functools import partial

from sojourn.data.trajectories import History, Trajectories
from sojourn.regimes.stage.censoring import CensoringKind
from sojourn.regimes.stage.positivity import Positivity
from sojourn.regimes.stage.propensity import held_out_propensity
from sojourn.regimes.stage.screening import screen
from sojourn.threads import Once


class Groundwork:
    """One stage's columns, and models that are fitted when first called. A free thread may call them early.

    Attributes
    ----------
    screened : Screened
    entrants : RiskSet
        Those who came before the horizon.
    censoring, propensity, positivity : callable
        Each gives its model of those entrants; `propensity` gives their held-out chances of each arm.
    """

    def __init__(
        self,
        data: Trajectories,
        position: int,
        horizon: float,
        history: History,
        named: Collection[str],
        censoring: CensoringKind,
    ) -> None:
        self.screened = screen(data, position, horizon, history, named)
        self.entrants = self.screened.entrants.timely()
        self.censoring = Once(partial(self.entrants.fit_censoring, censoring))
        self.propensity = Once(partial(held_out_propensity, self.entrants))
        self.positivity = Once(partial(Positivity.fit, self.entrants))
