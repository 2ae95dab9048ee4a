"""What is computed from a fit: predictions, effects, willingness to pay, welfare and tests."""
