"""`fit`: search, warm up, and sample to the convergence gate."""
