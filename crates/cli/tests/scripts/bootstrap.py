"""Prints SciPy's interquartile mean of the arguments, and its percentile bootstrap interval."""

import json
import sys

import numpy as np
from scipy import stats


def interquartile_mean(values, axis=0):
    return stats.trim_mean(values, 0.25, axis=axis)


values = np.array(sys.argv[1:], float)
interval = stats.bootstrap(
    [values], interquartile_mean, n_resamples=100_000, method="percentile", rng=0
).confidence_interval
print(json.dumps([interquartile_mean(values), interval.low, interval.high]))
