"""What keys, terms and features mean, in plain Python and NumPy. The kernels are held to these."""
