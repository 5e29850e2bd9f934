"""Pure functions: when to fold, where to cut and what the fold says."""
