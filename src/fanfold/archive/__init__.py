"""The database of originals, folds, notes, events and usage."""
