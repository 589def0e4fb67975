"""What the outside reference data hold."""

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
