"""Markov transitions, one a file. A kernel maps state to state and tunes nothing."""
