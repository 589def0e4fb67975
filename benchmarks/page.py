"""How long the page takes over the reference report. It needs `make test-page` to have run."""

import statistics
import sys
import time
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path[0] = str(CHECKOUT / "tests")

from browser.reader import Reader, chromium  # noqa: E402

REPORT = CHECKOUT / "signatures/reference/report.pdf"


def clocks():
    """Seconds on the wall, and of processor time in all of Chromium's processes, ended ones too."""
    processes = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
    return time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)


def since(start):
    return [now - then for now, then in zip(clocks(), start, strict=True)]


def choose(reader):
    reader.page.set_input_files("#report", REPORT)
    assert reader.exit_code() == 3


at_once, after_a_pause = [], []
with chromium() as browser:
    for _ in range(3):
        start = clocks()
        reader = Reader(browser)
        choose(reader)
        at_once.append(since(start))
        reader.page.context.close()

        reader = Reader(browser)
        assert reader.check(CHECKOUT / "LICENSE") == 2  # no PDF, but it waits for Python to start
        start = clocks()
        choose(reader)
        after_a_pause.append(since(start))
        reader.page.context.close()

for name, times in (("from opening the page", at_once), ("once the page has started", after_a_pause)):
    wall, processor = map(statistics.median, zip(*times, strict=True))
    print(f"{name}: {wall:.1f} s, and {processor:.1f} s of processor time")
