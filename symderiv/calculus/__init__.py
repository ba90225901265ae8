"""From a model to its derivation: the chain rule, deltas, folding and matrix form."""
