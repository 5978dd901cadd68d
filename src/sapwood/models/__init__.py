"""A fitted model apart from its estimator: its inputs, its file and its predictions.

This package needs only NumPy and pandas, so that `sapwood predict` starts quickly.
"""
