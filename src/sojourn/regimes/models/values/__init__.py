"""A Bayesian regression of each arm's value on the history.

    logit(value's share of its range) = the arm's level + lines + Σ coefficient × pattern(arm) × product

A product has up to three factors, each a line, a threshold or a curve in one covariate. Its pattern says
whether it acts on all arms alike, on one alone, or on one against the rest. Which products there are is
itself drawn, so the draws hold the doubt about who gains as well as about how much.
"""
