"""From a formula and a DataFrame to blocks of arrays: the only layer that knows patsy."""
