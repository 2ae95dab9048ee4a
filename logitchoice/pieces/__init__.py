"""The pieces of a model: a utility, a choice rule and a kind of heterogeneity. The outcome is in `data.outcomes`."""
