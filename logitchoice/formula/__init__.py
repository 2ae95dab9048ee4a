"""From the text of a formula to columns of numbers: the only layer that builds on patsy's terms."""
