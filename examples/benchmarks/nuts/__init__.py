"""The parts of the benchmark in ../gradient.py."""
