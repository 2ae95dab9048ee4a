"""The saved-results format: versioned JSON that holds data only, and none of the rows."""
