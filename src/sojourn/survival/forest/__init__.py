"""The generalised random survival forest.

`estimator` is the public class. The `trainer` grows `trees` on one of the `targets` and gives them one of the
`predictors`. The other modules are kernels that count.
"""
