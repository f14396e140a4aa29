"""Fast, reproducible ensemble MCMC."""
