"""What a function's digest changes with, and what it does not."""

import sys
import types

import pytest

from sim.engine import reach

SCRIPT = """
import functools, threading
from dataclasses import dataclass
import numpy as np
import helpers

LIMIT, TABLE = 3, np.arange(4)

@dataclass
class Model:
    weight: float
    def fit(self, x):
        return self.weight * x

@functools.cache
def cached(x):
    return x + 1

def spline(x):
    return x ** 2

def scaled(by):
    return lambda x: by * x

twice, model = scaled(2), Model(0.5)

def method(x, shift=1):
    '''Its docstring.'''
    if x > LIMIT:  # seldom
        return helpers.rare(x) + method(x - 1)
    return [cached(x), twice(x), model.fit(x), TABLE[x], np.round(x, decimals=1), "y ~ spline(x)"]

def other(x):
    return 7
"""
HELPERS = """
FACTOR = 10
def rare(x):
    return FACTOR * x
def unused(x):
    return 11
"""


@pytest.fixture
def reach_of(tmp_path, monkeypatch):
    def of(old="", new=""):
        assert old in SCRIPT + HELPERS
        for name, text in (("helpers", HELPERS), ("a_study", SCRIPT)):
            module = types.ModuleType(name)
            module.__file__ = str(tmp_path / f"{name}.py")
            monkeypatch.setitem(sys.modules, name, module)
            exec(text.replace(old, new), vars(module))
        return reach.Walker(str(tmp_path)).of(module.method)

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT, TABLE = 3", "LIMIT, TABLE = 4"),
        ("np.arange(4)", "np.arange(4.0)"),
        ("FACTOR = 10", "FACTOR = 20"),
        ("FACTOR * x", "FACTOR + x"),
        ("self.weight * x", "self.weight / x"),
        ("Model(0.5)", "Model(0.6)"),
        ("x + 1", "x + 2"),
        ("scaled(2)", "scaled(3)"),
        ("by * x", "by - x"),
        ("shift=1", "shift=2"),
        ("decimals=1", "out=1"),
        ("x ** 2", "x ** 3"),
        ("import numpy as np", "import numpy.ma as np"),
    ],
)
def test_it_changes_with_all_that_the_function_uses(reach_of, old, new):
    before, after = reach_of(), reach_of(old, new)
    assert before.digest != after.digest
    assert not before.mentions


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 7", "return 8"),
        ("return 11", "return 12"),
        ("# seldom", "# rarely"),
        ("Its docstring.", "Another one."),
        ("def spline", "import json\ndef added(x):\n    return 1\n\n\ndef spline"),
    ],
)
def test_it_stays_with_anything_else(reach_of, old, new):
    assert reach_of() == reach_of(old, new)


@pytest.mark.parametrize(
    ("new", "mention"),
    [
        ("globals()['oth' + 'er'](x)", reach.ANYTHING),
        ("__import__('helpers').unused(x)", reach.ANYTHING),
        ("open('protocol.toml').read()", "toml"),
        ("open('results/earlier.csv').read()", reach.RESULTS),
    ],
)
def test_what_it_cannot_follow_is_mentioned(reach_of, new, mention):
    assert mention in reach_of("cached(x), twice", f"{new}, twice").mentions


def test_a_value_that_cannot_be_described_opens_it_to_anything(reach_of):
    assert reach.ANYTHING in reach_of("np.arange(4)", "threading.Lock()").mentions


def test_a_module_that_is_passed_on_counts_whole(reach_of, monkeypatch):
    monkeypatch.setitem(globals(), "SCRIPT", SCRIPT.replace("helpers.rare(x)", "getattr(helpers, x)"))
    assert reach_of().digest != reach_of("return 11", "return 12").digest
