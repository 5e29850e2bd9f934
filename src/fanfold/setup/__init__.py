"""Sets fanfold up in each client's own settings, and takes it out again."""
