"""How much each passage and name is likely to be needed again."""
