"""Logistic regression as a GLM, a latent utility, a margin loss and a Bayes posterior."""
