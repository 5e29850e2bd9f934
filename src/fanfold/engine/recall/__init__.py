"""Getting folded originals back."""
