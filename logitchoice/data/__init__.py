"""From a DataFrame to checked cases, and from those to blocks of arrays, for fitting and prediction alike."""
