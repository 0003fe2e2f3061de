"""The estimators, one to a file, and the machinery that they share."""
