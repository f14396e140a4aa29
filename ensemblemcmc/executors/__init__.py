"""Where work runs. Executors know no moves and no samplers."""
