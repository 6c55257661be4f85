"""Why a regime chooses as it does: the covariates that drive it, a tree that imitates it, and one patient."""
