"""Has a model write the narrative of a fold, without making anyone wait for it."""
