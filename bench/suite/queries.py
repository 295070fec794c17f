"""Each query, on rows that are already encoded."""

from .cases import Case, sizes

QUERIES = {
    "log_prob": lambda model, rows: model.log_prob(rows),
    "posterior": lambda model, rows: model.posterior(rows),
    "predict_proba": lambda model, rows: model.predict_proba(rows, 0),
    "predict": lambda model, rows: model.predict(rows, 0),
    "expect": lambda model, rows: model.expect(rows, 0),
    "impute": lambda model, rows: model.impute(rows),
    "sample": lambda model, rows: model.sample(len(rows), seed=0),
    "marginal": lambda model, rows: model.marginal(0, 1, 2, 3),
    "condition": lambda model, rows: model.condition({0: 1, 1: 0}),
}


class Queries(Case):
    params, param_names = [["survey"], list(QUERIES)], ["case", "query"]

    def warm(self, few, query):
        QUERIES[query](self.truth, few)

    def time_query(self, case, query):
        QUERIES[query](self.truth, self.data)

    def peakmem_query(self, case, query):
        QUERIES[query](self.truth, self.data)


class Posteriors(Queries):
    """The kernel that all row queries share, on other shapes."""

    params = [sizes("small", "sparse", "binary"), ["posterior"]]
