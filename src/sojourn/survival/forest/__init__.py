"""The generalised random survival forest.

`estimator` validates, `trees` steers and holds the result, and the other modules are kernels that count.
"""
