from .data.trajectories import Trajectories as Trajectories
from .errors import InputError as InputError
from .errors import SojournWarning as SojournWarning
from .regimes.criteria import RestrictedMean as RestrictedMean
from .regimes.criteria import SurvivalAt as SurvivalAt
