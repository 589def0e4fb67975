"""The questions that a protocol answers in prose, each under its key.

They follow the ADEMP-PreReg template of Siepe and others (https://github.com/bsiepe/ADEMP-PreReg), in our own
words. The template builds on the ADEMP scheme of Morris, White and Crowther (2019).
"""

from typing import NamedTuple


class Question(NamedTuple):
    key: str
    part: str  # of the template
    text: str
    is_expected: bool = False  # whether `sign` points out that it has no answer


_GENERAL, _DATA, _MEASURES = "The project", "Data-generating mechanisms", "Performance measures"
_OTHER = "Earlier work, computing and other matters"

QUESTIONS = (
    Question("description", _GENERAL, "What is the project about?"),
    Question("aims", "Aims", "What is the study meant to find out?", True),
    Question("data_generating_mechanisms", _DATA, "How are the data made, and from what parameters?", True),
    Question("factors", _DATA, "What is varied between conditions?"),
    Question("factor_values", _DATA, "Which values do the factors and the fixed settings take, and why?"),
    Question("conditions", _DATA, "How are the values combined, and into how many conditions?"),
    Question("estimands", "Estimands and targets", "What is to be estimated, tested or predicted?", True),
    Question("methods", "Methods", "Which methods are compared, and what is kept from each?", True),
    Question("performance_measures", _MEASURES, "By what measures are the methods judged?", True),
    Question("monte_carlo_uncertainty", _MEASURES, "How is Monte Carlo error worked out and shown?"),
    Question("reason_for_replications", _MEASURES, "How many replications are run, and why that many?", True),
    Question("handling_of_failures", _MEASURES, "What is done when a method gives no answer?", True),
    Question("interpretation", _MEASURES, "What will count as good performance, or as a real difference?"),
    Question("earlier_pilots", _OTHER, "What have the authors already simulated on this question?", True),
    Question("software", _OTHER, "Which programs and packages are used?"),
    Question("computing_environment", _OTHER, "On what machines does the study run?"),
    Question("reproducibility", _OTHER, "What else is done so that others can repeat the study?"),
    Question("other_plans", _OTHER, "What else do the authors wish to register?"),
)
