"""The ensemble sampler: a state, the sweep that advances it, and its moves."""
