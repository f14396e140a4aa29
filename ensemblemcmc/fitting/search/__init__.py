"""From a start to walkers near every mode that can be found, in few evaluations."""
