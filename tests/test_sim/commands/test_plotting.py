"""What the commands' plots share."""

from pathlib import Path

import pytest
from matplotlib.figure import Figure

from sim.commands import plotting


def figure():
    drawn = Figure(figsize=(2, 2))
    drawn.subplots().plot([0, 1], [1, 0], "o")
    return drawn


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.PDF", b"%PDF")])
def test_a_plot_is_the_same_bytes_on_another_day(monkeypatch, name, start):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000000")
    first = plotting.rendered(figure, Path(name))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "2000000000")
    assert plotting.rendered(figure, Path(name)) == first
    assert first.startswith(start)


def test_only_what_prints_counts_toward_a_labels_length():
    assert plotting.shortened("ab\x1b\ncd", 4) == "abcd"
    assert plotting.shortened("abcde", 4) == "abc…"
