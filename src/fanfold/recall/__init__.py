"""Gets originals back: the tool that a model calls, its searches and its pages."""
