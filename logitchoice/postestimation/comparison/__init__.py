"""Whether one fit is a special case of another, and the likelihood-ratio test between them."""
