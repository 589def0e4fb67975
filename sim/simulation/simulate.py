"""An author's whole study in one call: conditions, a generate function, methods and the truth."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from prereg import step
from prereg.errors import BadInput
from sim.simulation import answers, by_hand, study
from sim.simulation.calls import Call
from sim.simulation.conditions import Conditions, named, require_used
from sim.simulation.python_source import GivenTruth, PythonSource
from sim.simulation.summary import OwnMeasure

if TYPE_CHECKING:
    import pandas as pd


def simulate(
    *,
    conditions: Conditions,
    generate: Callable[..., Any],
    methods: Mapping[str, Callable[..., Any]],
    truth: float | Callable[..., Any] | Mapping[Any, Any] | None = None,
    outputs: Sequence[str] = (),
    measures: Mapping[str, OwnMeasure] | None = None,
    reference: str | None = None,
    fallback: str | None = None,
    level: float = 0.95,
    alpha: float | Sequence[float] = 0.05,
    timeout: float = 600,
    name: str | None = None,
) -> "pd.DataFrame | None":
    """Run a study as a step of ``prereg run`` or ``prereg pilot``, and write the standard report's tables.

    The seed and the number of replications are the protocol's. A function gets the factors that it names as
    parameters, and the replication's random generator if it names ``rng``. A mistake ends the step with a sentence.
    Outside a step, it tries a few replications on a scratch seed, writes nothing, and returns their rows.

    Args:
        conditions: each factor's levels, to be crossed; or a list of conditions, each a dict of factors.
            Levels that are not numbers or text are given as a dict, by their labels.
        generate: returns one data set.
        methods: each takes the data first, and returns the estimate, ``(estimate, se)``, or a dict with any of
            ``estimate``, ``se``, ``lower``, ``upper``, ``p``, ``truth`` and the ``outputs``. A list of dicts or a
            data frame gives several answers, labelled by ``estimand`` or ``method``. One that raises, or whose
            estimate, standard error, interval or p-value is unusable, has failed on that data set.
        truth: a number, a function of factors, or a dict of either by estimand. A function that names ``data``
            may vary by replication, and may return a dict by estimand. Without it there is no bias or coverage.
        outputs: the names of further numbers that methods return. The mean of each is a measure.
        measures: each takes one method's results in one condition, with an array for each output as its
            attributes. It returns a value for each replication, to be averaged; or one number, whose error
            is found by resampling.
        reference: the method against which precision is compared; by default the first.
        fallback: the method whose answer stands in for one that failed, in the table ``sensitivity``.
        level: of the intervals.
        alpha: the level, or levels, at which a p-value rejects.
        timeout: the seconds after which a replication counts as hung.
        name: tells apart several calls in one study; its tables go to ``results/tables/NAME/``.
    """
    with study.ending_on_error():
        if not isinstance(methods, Mapping):
            raise BadInput('Give the methods by name: methods={"name": function}.')
        design = named(conditions)
        factors = [*next(iter(design.values())).values, "rng"]
        source = PythonSource(
            {label: condition.values for label, condition in design.items()},
            Call.of("generate", generate, factors),
            _truth(truth, [*factors, "data"]),
            tuple(Call.of(f"The method {label}", f, factors, skip=1) for label, f in methods.items()),
            raises=step.given().folder is None and by_hand.is_rerun(),
        )
        truths = source.truth.values() if isinstance(source.truth, Mapping) else [source.truth]
        require_used(design, [source.generate, *truths, *source.methods])
        options = study.Options(
            conditions=conditions,
            methods=tuple(methods),
            outputs=outputs,
            measures=dict(measures or {}),
            reference=reference,
            fallback=fallback,
            level=level,
            alpha=alpha,
            timeout=timeout,
            name=name,
        )
        return study.run(options, source, design)


def _truth(given: Any, offered: Sequence[str]) -> GivenTruth:
    def one(value: Any) -> Call | float | None:
        if value is None:
            return None
        return float(value) if isinstance(value, numbers.Real) else Call.of("truth", value, offered)

    if hasattr(given, "keys"):
        return {estimand: one(value) for estimand, value in answers.labelled(given).items()}
    return one(given)
