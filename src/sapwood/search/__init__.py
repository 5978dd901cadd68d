"""The searches: Python loops over kernels that each handle a whole population."""
