"""Multiple-instance learning: which bags are positive, and which instances made them so."""

from importlib import import_module as _import_module

__version__ = "0.1.0"

# Names load on first use: scikit-learn takes seconds to import, and `bagwise --help` needs none.
_HOMES = {
    "Bags": "_bags.bags",
    "BagFunction": "_bags.functions",
    "distribute": "_compute.cluster",
    "InstanceTransformer": "_preprocessing.transformer",
    "read": "_io.reading",
    "write": "_io.writing",
    "read_events": "_builders.events",
    "EventBuilder": "_builders.events",
    "TextBuilder": "_builders.text",
    "ImageBuilder": "_builders.images",
    "MILEAGE": "_models.mileage",
    "MILearn": "_models.milearn",
    "MILearnBoost": "_models.milearn_boost",
    "PooledClassifier": "_models.pooled",
    "PooledRegressor": "_models.pooled",
    "InstanceClassifier": "_models.instance",
    "MISVM": "_models.misvm_bag",
    "miSVM": "_models.misvm_instance",
    "SetKernelSVM": "_models.set_kernel",
    "MILES": "_models.miles",
    "ISMIL": "_models.ismil",
    "CitationKNN": "_models.citation_knn",
    "APR": "_models.apr",
    "DiverseDensity": "_models.diverse_density",
    "EMDD": "_models.emdd",
    "BagBoostClassifier": "_models.boost",
    "BagBoostRegressor": "_models.boost",
    "BagForestClassifier": "_models.forest",
    "AutoMILClassifier": "_models.auto",
    "AutoMILRegressor": "_models.auto",
    "ThresholdClassifier": "_evaluation.threshold",
    "evaluate": "_evaluation.comparison",
    "explain": "_evaluation.explanation",
    "save": "_persistence.model_file",
    "load": "_persistence.model_file",
}
_MODULES = ("datasets", "optim", "plots", "theory")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return _import_module(f"bagwise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'bagwise' has no attribute {name!r}")
    return getattr(_import_module(f"bagwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
