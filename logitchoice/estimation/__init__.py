"""The space of parameters, maximisation, covariances, and the rank and separation checks."""
