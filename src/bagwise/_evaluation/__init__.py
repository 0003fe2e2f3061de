"""Cross-validation, metrics, thresholds and explanations for any estimator."""
