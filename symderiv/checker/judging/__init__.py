"""From expressions to verdicts: evaluate, try other readings and silent facts, and look for a repair."""
