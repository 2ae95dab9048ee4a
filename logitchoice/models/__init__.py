"""The model classes: thin, over one shared ``from_formula`` and one ``fit``."""
