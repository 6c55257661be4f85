"""Estimators of a regime's value, which the evaluation and the comparators share.

`doubly_robust` adds up `stage_scorers`, which draw on `cox_outcomes` or `forest_outcomes`.
Its `weights` are steadied, and `estimable` says where it should not be asked.
`weighted_kaplan_meier` needs no model of the outcome.
"""
