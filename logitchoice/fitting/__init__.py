"""A model's pieces on its data, and the one way from there to estimates and their covariance."""
