"""The models' names on the command line. This file imports nothing heavy."""

# Name: (classifier, regressor if there is one), both attributes of `bagwise`.
MODELS: dict[str, tuple[str, str | None]] = {
    "auto": ("AutoMILClassifier", "AutoMILRegressor"),
    "mileage": ("MILEAGE", None),
    "milearn": ("MILearn", None),
    "milearn-boost": ("MILearnBoost", None),
    "pooled": ("PooledClassifier", "PooledRegressor"),
    "instance": ("InstanceClassifier", None),
    "svm-b": ("PooledClassifier", None),
    "svm-i": ("InstanceClassifier", None),
    "misvm-bag": ("MISVM", None),
    "misvm-instance": ("miSVM", None),
    "set-kernel": ("SetKernelSVM", None),
    "miles": ("MILES", None),
    "ismil": ("ISMIL", None),
    "citation-knn": ("CitationKNN", None),
    "apr": ("APR", None),
    "diverse-density": ("DiverseDensity", None),
    "em-dd": ("EMDD", None),
    "boost": ("BagBoostClassifier", "BagBoostRegressor"),
    "forest": ("BagForestClassifier", None),
}
