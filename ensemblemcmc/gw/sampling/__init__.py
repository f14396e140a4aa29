"""How the package's samplers are started, alternated and stopped on a `Setup`."""
