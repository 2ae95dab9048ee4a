"""Maximisation, covariances, and the rank and separation checks."""
