"""Threaded float32 kernels in Numba.

Every output element is written by one thread in a fixed order, so results do not depend on the thread count.
"""
