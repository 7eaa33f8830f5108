"""Lock, run and seal any study. The continual-learning benchmark is in `continual`."""
