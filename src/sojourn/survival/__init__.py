"""The survival core: Kaplan-Meier, log-rank, Cox regression and the forest."""
