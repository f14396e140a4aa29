"""What runs a kernel: a compiled loop for each chain, or array code for all chains at once."""
