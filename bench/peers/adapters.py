"""One adapter per library, each run in that library's own environment.

An adapter takes codes, with -1 for a gap, and converts them to the library's own input. It
returns a function that runs exactly so many EM passes from a random start, and returns another
that gives the log-likelihood reached. Only the former is timed.
"""

import numpy as np


def fastpmf(codes, n_levels, rank):
    import fastpmf

    data = fastpmf.Observations.from_codes(codes, n_levels)

    def run(n_passes):
        options = {"method": "em", "init": "random", "smoothing": 0, "tol": 0, "n_threads": 1}
        model = fastpmf.fit(data, rank, max_iter=n_passes, **options)
        return lambda: model.report.log_likelihood

    return run


def stepmix(codes, n_levels, rank):
    from stepmix import StepMix

    # Its fastest measurement model that can take the data.
    kind = ("binary" if n_levels == 2 else "categorical") + ("_nan" if (codes < 0).any() else "")
    data = with_nan(codes)

    def run(n_passes):
        options = {"abs_tol": 0, "rel_tol": 0, "random_state": 0, "progress_bar": 0}
        model = StepMix(rank, measurement=kind, max_iter=n_passes, **options).fit(data)
        return lambda: model.score(data) * len(data)

    return run


def pomegranate(codes, n_levels, rank):
    import torch
    from pomegranate.distributions import Bernoulli, Categorical
    from pomegranate.gmm import GeneralMixtureModel

    torch.set_num_threads(1)
    data = torch.tensor(np.maximum(codes, 0).astype(np.int64))
    binary = n_levels == 2 and (codes >= 0).all()
    if binary:
        data = data.float()
    elif (codes < 0).any():
        data = torch.masked.MaskedTensor(data, torch.tensor(codes >= 0))

    def run(n_passes):
        shape = rank, codes.shape[1]
        starts = (
            np.random.default_rng(0).dirichlet(np.full(n_levels, 2.0), shape).astype(np.float32)
        )
        classes = [Bernoulli(s[:, 1].copy()) if binary else Categorical(s) for s in starts]
        model = GeneralMixtureModel(classes, check_data=False)
        for _ in range(n_passes):
            model.summarize(data)
            model.from_summaries()
        return lambda: float(model.log_probability(data).double().sum())

    return run


def polca(codes, n_levels, rank):
    import pypolca

    data = pypolca.Data()
    data.y, data.x = codes.astype(np.int32) + 1, np.ones((len(codes), 1))
    data.num_choices = [n_levels] * codes.shape[1]

    def run(n_passes):
        result = pypolca.fit_em(data, nclass=rank, maxiter=n_passes, tol=0, seed=0, calc_se=False)
        return lambda: result.loglik

    return run


def with_nan(codes):
    return np.where(codes < 0, np.nan, codes)
