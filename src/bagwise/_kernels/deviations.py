"""The mean and spread of each bag's columns in double precision, without a copy of the bag."""

import numpy as np

from bagwise._kernels.jit import kernel
from bagwise._support.typing import Array


@kernel
def precise_means(values: Array, offsets: Array) -> Array:
    """Each bag's column means in float64, summed around its first row."""
    means, total = np.empty((len(offsets) - 1, values.shape[1])), np.zeros(values.shape[1])
    for bag in range(len(means)):
        start, stop = offsets[bag], offsets[bag + 1]
        origin = values[start]
        for row in range(start + 1, stop):
            instance = values[row]
            for column in range(len(total)):
                total[column] += np.float64(instance[column]) - np.float64(origin[column])
        for column in range(len(total)):
            means[bag, column] = origin[column] + total[column] / (stop - start)
            total[column] = 0.0
    return means


@kernel
def bag_deviations(values: Array, offsets: Array, means: Array) -> Array:
    """Each bag's root mean square distance from its `means`, column by column."""
    deviations, total = np.empty_like(means), np.zeros(values.shape[1])
    for bag in range(len(means)):
        start, stop, mean = offsets[bag], offsets[bag + 1], means[bag]
        for row in range(start, stop):
            instance = values[row]
            for column in range(len(total)):
                gap = np.float64(instance[column] - mean[column])
                total[column] += gap * gap
        for column in range(len(total)):
            deviations[bag, column] = np.sqrt(total[column] / (stop - start))
            total[column] = 0.0
    return deviations
