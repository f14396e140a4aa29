"""From warm-up draws to moves."""
