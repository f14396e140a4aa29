"""From a plain NumPy log density to machine code for its value and gradient.

1. `paths` calls the function on a `tracer`, once for each way through its branches. `substitution`
   and `library` stand in for the calls that NumPy cannot hand over, and `wrappers` for pandas
   and masked arrays. The record is a `graph`.
2. `rerolling` turns what Python loops have unrolled back into array operations.
3. `reverse` appends the gradient, by the table in `rules`.
4. `schedule` fuses the operations into `stages`, and `machine` compiles those in SIMD `lanes`.
"""
