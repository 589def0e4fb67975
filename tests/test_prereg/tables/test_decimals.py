"""A printed column has one number of decimals, and no number in it is wrong."""

import random

import pytest
from pydantic import ValidationError

from prereg.protocol.report_settings import Report
from prereg.tables import Cell, Table, decimals, digits


def printed(pairs, registered=None):
    rows = tuple({"measure": "cover", "value": str(value), "mcse": str(error)} for value, error in pairs)
    table = Table("t", "", ("measure", "value", "mcse"), rows)
    cells = [Cell(table, row, "value") for row in range(len(rows))]
    specs = decimals.formats(cells, {} if registered is None else registered)
    return [(cell.text(spec), cell.error_text(spec)) for cell, spec in zip(cells, specs, strict=True)]


@pytest.mark.parametrize(
    ("pairs", "registered", "values"),
    [
        ([(0.965, 0.0058), (0.955, 0.0104), (0.96, 0.0062), (1, 0)], None, "0.965 0.955 0.960 1.000"),
        ([(0.965, 0.0058), (0.9512, 0.0104)], {"cover": 2}, "0.96 0.95"),
        ([(0.965, 0.0058), (0.9512, 0.0104)], {"bias": 2}, "0.965 0.951"),
        ([(0.965, 0.0058), (1.79e18, 2e16)], 4, "0.9650 1.79e18"),
        ([(0.031, 0.004), (1.79e18, 2e16), (-4.2e30, 3e29)], None, "0.0310 1.79e18 −4.2e30"),
        ([(0.95, 0.007), (52345.678, 900), (61234.5, 800)], None, "0.9500 52346 61234"),
        ([(0.031, 0.004), (0.05, 0.004), (9.1e-08, 2e-09)], None, "0.031 0.050 9.1e−08"),
        ([(0.2236, 4e-19), (0.21, 0.003)], None, "0.224 0.210"),
        ([(0.03162, 0), (0.21, 0.003), (0.0004, 0)], None, "0.032 0.210 0.0004"),
        ([(1000, ""), (998, ""), (0, "")], 3, "1000 998 0"),
        ([(0.5, ""), (0.25, ""), (2, ""), ("", "")], None, "0.50 0.25 2.00 n/a"),
    ],
)
def test_a_column(pairs, registered, values):
    assert [value for value, _ in printed(pairs, registered)] == values.split()


def test_whatever_shares_its_column_a_number_reads_back_within_its_error():
    rng = random.Random(1)
    for _ in range(500):
        errors = [10 ** rng.uniform(-rng.choice([3, 14]), rng.choice([0, 14])) for _ in range(4)]
        pairs = [(rng.gauss(0, 1) * error * 10 ** rng.uniform(-2, 3), error) for error in errors]
        for (value, error), texts in zip(pairs, printed(pairs), strict=True):
            shown, its_error = (float(text.replace("−", "-")) for text in texts)
            assert abs(shown - value) <= 0.6 * error
            assert its_error == pytest.approx(error, rel=0.3, abs=0)


def test_a_constant_has_no_error():
    assert printed([(0.2236067977, 4e-19)]) == [("0.2236", "0.0000")]


def test_a_fraction_is_short_while_the_levels_stay_apart():
    def short(*levels):
        return list(digits.short_levels(levels).values())

    assert short("0.3333333333", "0.5", "66.66666667", "1234567890") == [
        "0.3333",
        "0.5",
        "66.67",
        "1234567890",
    ]
    assert short("0.3333333333", "0.3333") == ["0.33333", "0.3333"]
    assert short("0.1000000001", "0.1") == ["0.1000000001", "0.1"]


@pytest.mark.parametrize("given", [-1, 9, 2.5, True, "3", {"cover": 12}])
def test_decimals_are_small_whole_numbers(given):
    with pytest.raises(ValidationError, match="a whole number from 0 to 8"):
        Report(decimals=given)
