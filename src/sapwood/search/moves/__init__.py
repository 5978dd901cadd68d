"""Moves that solve for a formula directly, where annealing would have to be lucky.

Each takes some rows and yields formulas. `schedule.py` says when each is worth its work.
"""
