"""The HTML report of a trained model: one file, with no script and nothing to fetch."""
