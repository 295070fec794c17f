"""The binary density benchmarks: the default fit's mean log-likelihood on the test part."""

from bench.reproduce.common import run, seconds, table
from bench.suite import public
from fastpmf import Observations, fit

# A hand-tuned NumPy prototype of this model, a strong published result of another kind of
# model, and a published mixture of Bernoullis.
REFERENCES = {
    "nltcs": (-6.00, -6.00, ""),
    "mushrooms": (-13.74, "", -14.46),
    "dna": (-94.4, -79.06, -98.19),
    "nips": (-277.2, "", -290.02),
    "plants": (-12.51, -12.54, ""),
    "baudio": (-39.41, -39.77, ""),
    "jester": (-52.36, -52.46, ""),
    "tmovie": (-50.22, -50.82, ""),
}


def row(name):
    train, validation, test = (Observations.from_codes(part, 2) for part in public.density(name))
    model = fit(train, validation=validation)
    scores, chosen = model.log_prob(test), model.report.settings
    return [
        name,
        f"{scores.mean():.2f} ± {scores.std() / len(scores) ** 0.5:.2f}",
        *REFERENCES[name],
        f"{fit(train, 1, smoothing=1, dependent=[]).log_prob(test).mean():.2f}",
        f"{chosen['n_average']} of rank {chosen['rank']}",
        seconds([model.report.seconds]),
    ]


def main(quick):
    header = "", "default", "prototype", "other models", "Bernoulli mixture", "independent"
    title = "Test log-likelihood per row ± its standard error"
    table(title, [*header, "fits", "seconds"], map(row, list(REFERENCES)[: 2 if quick else None]))


if __name__ == "__main__":
    run(main)
