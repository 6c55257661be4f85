"""Patients and their stages: `Trajectories`, and their covariates as models see them."""
