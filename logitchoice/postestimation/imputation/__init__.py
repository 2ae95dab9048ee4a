"""Pooling the analyses of several imputed data sets."""
