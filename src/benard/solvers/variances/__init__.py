"""The variances of the statistical model, estimated from the data: noise, model error, and the prior."""
