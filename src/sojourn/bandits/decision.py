"""The former home of `pick`."""

from sojourn.bandits.allocation import pick as pick
