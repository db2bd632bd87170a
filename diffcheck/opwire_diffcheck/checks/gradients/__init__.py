"""For each differentiable op: its analytic gradient, in a file for each family.

An entry takes the op's check and returns it with the gradient attached.
"""
