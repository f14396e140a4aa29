"""Any user function as one interface: a `Target`."""
