"""All that the estimators do, without scikit-learn, whose import takes longer than a small fit.

A learner takes tables as `load_dataset` gives them. The command uses it as it is, and an estimator
adds scikit-learn's interface and its checks of other input.
"""
