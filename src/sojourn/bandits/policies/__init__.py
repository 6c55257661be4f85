"""Policies: each names what it estimates and how it draws arms. Every file here is searched for them."""

from sojourn.bandits.policies.base import Policy as Policy
from sojourn.bandits.policies.baselines import DichotomisedExploreThenCommit as DichotomisedExploreThenCommit
from sojourn.bandits.policies.personalised import PersonalisedThompson as PersonalisedThompson
from sojourn.bandits.policies.survival import BalanceRule as BalanceRule
from sojourn.bandits.policies.survival import HorizonThompson as HorizonThompson
from sojourn.bandits.policies.survival import SurvivalExploreThenCommit as SurvivalExploreThenCommit
from sojourn.bandits.policies.survival import default_policy as default_policy
