"""Stock models frozen into our own arrays, which outlive the library versions that made them."""

from bagwise._models.stock.base import CannotFreeze
from bagwise._models.stock.freezing import freeze

__all__ = ["CannotFreeze", "freeze"]
