"""How much each passage and name is likely to be needed again.

A log-linear model (weights.py) estimates it. Its strongest signals are that the agent typed the
line itself, and words shared with the latest request and recent calls. Only the newest text
competes, and recall finds the rest.
"""
