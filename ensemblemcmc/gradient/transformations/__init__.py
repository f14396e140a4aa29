"""Changes of coordinates between a kernel and the target: preconditioners, bounds and flows."""
