"""The public model classes: presets of the pieces, over one ``from_formula`` and one ``fit``."""
