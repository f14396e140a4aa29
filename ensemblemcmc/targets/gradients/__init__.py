"""A log density with its gradient, whoever computes it. Start from `factory.as_differentiable`."""
