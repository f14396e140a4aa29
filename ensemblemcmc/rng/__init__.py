"""Counter-based random numbers: a draw is a function of a key and an address, and of no state."""
