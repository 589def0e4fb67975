"""What an amendment costs, as a share of the first run: a corrected typo, and a fourth method beside three.

The methods cost the same, so no engine could add the fourth for less than a third.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from timing import BIN

PROTOCOL = """title = "Bootstrap intervals"
seed = "1"
replications = 2000
aims = "Is any estimator {word}?"

[[step]]
name = "simulate"
command = {command}
"""
PYTHON = """
import os
import numpy as np
import sim

def generate(n, rng):
    return rng.exponential(size=n)

def bootstrapped(share):
    def method(data, rng):
        with open(os.environ["CALLS"], "a") as calls:
            calls.write(".")
        draws = np.quantile(rng.choice(data, (2000, len(data))), share, axis=1)
        return np.quantile(data, share), draws.std()
    return method

methods = {{f"q{{share}}": bootstrapped(share) for share in [{shares}]}}
sim.simulate(conditions={{"n": [100, 150, 200, 250]}}, generate=generate, methods=methods)
"""
R = """
bootstrapped <- function(share) {{
  force(share)
  function(data) {{
    cat(".", file = Sys.getenv("CALLS"), append = TRUE)
    draws <- replicate(100, quantile(sample(data, replace = TRUE), share, names = FALSE))
    c(estimate = quantile(data, share, names = FALSE), se = sd(draws))
  }}
}}
shares <- c({shares})
methods <- setNames(lapply(shares, bootstrapped), paste0("q", shares))
preregsim::simulate_study(list(n = c(100, 150, 200, 250)), function(n) rexp(n), methods)
"""


def costs(program, name, script):
    """The seconds and the calls of a method, in each of three runs."""
    with tempfile.TemporaryDirectory() as home:
        study, calls = Path(home, "study"), Path(home, "calls")
        variables = os.environ | {"XDG_CONFIG_HOME": home, "CALLS": str(calls)}
        study.mkdir()
        three, amend = "0.3, 0.4, 0.6", ["amend", "-m", "Revised"]
        for signing, word, shares in (
            (["sign"], "baised", three),
            (amend, "biased", three),
            (amend, "biased", f"{three}, 0.7"),
        ):
            (study / "protocol.toml").write_text(PROTOCOL.format(word=word, command=[program, name]))
            (study / name).write_text(script.format(shares=shares))
            subprocess.run([BIN / "prereg", *signing, study], env=variables, check=True, capture_output=True)
            calls.write_text("")
            began = time.perf_counter()
            subprocess.run([BIN / "prereg", "run", study], env=variables, check=True, capture_output=True)
            yield time.perf_counter() - began, calls.stat().st_size


def main():
    for language, *study in (("Python", "python", "study.py", PYTHON), ("R", "Rscript", "study.R", R)):
        first, typo, added = costs(*study)
        print(f"{language}: the first run takes {first[0]:.1f} s, and calls a method {first[1]:,} times")
        for work, (seconds, calls), target in (
            ("a typo", typo, "no call"),
            ("a fourth method", added, "35%"),
        ):
            print(
                f"  {work:<18}{seconds:6.1f} s {seconds / first[0]:6.1%} {calls:8,} calls   target {target}"
            )


if __name__ == "__main__":
    main()
