"""What the outside reference data hold."""

import pandas as pd

RSIMSUM = [
    ("MIsim", "MIsim", "dataset", "b", "method", "CC", [], 0.5, True, 0.95),
    ("MIsim", "MIsim_level90", "dataset", "b", "method", "CC", [], 0.5, True, 0.90),
    ("MIsim", "MIsim_nose", "dataset", "b", "method", "CC", [], 0.5, False, 0.95),
    ("relhaz", "relhaz", "dataset", "theta", "model", "Cox", ["n", "baseline"], -0.5, True, 0.95),
    (
        "frailty",
        "frailty",
        "i",
        "b",
        "model",
        "Cox, Gamma",
        ["par", "fv_dist"],
        {"trt": -0.5, "fv": 0.75},
        True,
        0.95,
    ),
]


def rsimsum_answers(folder, case):
    """rsimsum's answers, but for relprec where a method and the reference fail on different data sets.

    There rsimsum compares variances over different data sets, with an error that assumes the same ones.
    Those rows get its formulas on the data sets where both succeeded.
    """
    source, name, replication, estimate, method, base, by, _, has_se, _ = case
    data = pd.read_csv(folder / f"rsimsum/{source}.csv").dropna(subset=[estimate, *["se"] * has_se])
    answers = pd.read_csv(folder / f"rsimsum/{name}.expected.csv")
    for place, row in answers[answers["stat"] == "relprec"].iterrows():
        group = data[(data[by] == [row[key] for key in by]).all(axis=1)]
        wide = group.pivot(index=replication, columns=method, values=estimate)
        if not wide[row[method]].isna().equals(wide[base].isna()):
            both = wide[[row[method], base]].dropna()
            ratio, rho = both[base].var() / both[row[method]].var(), both.corr().iloc[0, 1]
            error = 200 * ratio * ((1 - rho**2) / (len(both) - 1)) ** 0.5
            answers.loc[place, ["est", "mcse"]] = 100 * (ratio - 1), error
    return answers
