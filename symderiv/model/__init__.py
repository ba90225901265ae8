"""What a loss is: the expression tree, shapes, functions, readers and a plain evaluator."""
