"""The results objects that users hold, their summaries and their storage."""
