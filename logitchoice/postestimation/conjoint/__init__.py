"""What a conjoint study reports of its attributes."""
