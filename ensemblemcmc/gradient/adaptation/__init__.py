"""Learning a kernel's step size and the chains' preconditioner, before any draw is kept."""
