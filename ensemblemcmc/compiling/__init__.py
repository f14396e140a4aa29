"""How the package uses Numba: decorators, the disk cache and calls across compiled units."""
