"""Make up a survey with gaps, fit it, and ask the model some questions."""

import fastpmf
from fastpmf import datasets, metrics

truth = fastpmf.JointPMF(
    weights=[0.5, 0.3, 0.2],
    factors={
        "age": [[0.1, 0.7, 0.1], [0.7, 0.2, 0.1], [0.2, 0.1, 0.8]],
        "home": [[0.2, 0.9, 0.3], [0.8, 0.1, 0.7]],
        "travel": [[0.1, 0.6, 0.1], [0.1, 0.3, 0.6], [0.8, 0.1, 0.3]],
        "news": [[0.1, 0.05, 0.6], [0.6, 0.9, 0.1], [0.3, 0.05, 0.3]],
        "pet": [[0.3, 0.8, 0.6], [0.7, 0.2, 0.4]],
    },
    levels={
        "age": ["18-29", "30-59", "60+"],
        "home": ["flat", "house"],
        "travel": ["bike", "bus", "car"],
        "news": ["paper", "phone", "radio"],
        "pet": ["no", "yes"],
    },
)
survey = datasets.make_observations(truth, 100_000, observed=0.7)
print(survey)

print("\nThe first fit compiles the kernels, which takes some seconds, once.")
fastpmf.fit(survey, 3)
model = fastpmf.fit(survey, 3)
print(f"The second took {model.report.seconds:.3f} s.\n")
print(model)

print(f"\nRelative error of the whole joint table: {metrics.mre(model, truth):.1%}")
shares = model.condition({"age": "18-29"}).marginal("travel").round(2).tolist()
print("How those aged 18-29 travel:", dict(zip(model.levels["travel"], shares, strict=True)))
row = {"age": None, "home": "house", "travel": "bus", "news": None}
print("A row with gaps:", row)
print("The same, filled:", model.impute(row))
