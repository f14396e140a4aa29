"""Moves: immutable, validated settings, each beside its mathematics."""
