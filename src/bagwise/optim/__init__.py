"""Optimisers that see a problem only as ``w -> (value, subgradient)``."""

from bagwise.optim._bundle import BundleResult, minimize_bundle

__all__ = ["BundleResult", "minimize_bundle"]
