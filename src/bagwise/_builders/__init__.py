"""Transformers that make bags from event logs, text and images."""
