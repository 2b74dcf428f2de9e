"""The base estimator, input and parameter validation, and state schemas."""
