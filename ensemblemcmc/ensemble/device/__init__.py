"""Sweeps on a CUDA device, made of the same moves, decisions and streams as on the CPU."""
