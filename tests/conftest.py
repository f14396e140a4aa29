from hypothesis import settings

# Examples are fixed, and the first of a test may wait for Numba.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
