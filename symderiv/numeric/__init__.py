"""From a model to functions: stabilise, plan, emit."""
