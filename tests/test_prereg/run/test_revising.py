"""Whatever the amendments, a run that keeps steps gives the bytes of one that has no past."""

import os
import random

import pytest
from revisions import assert_as_if_fresh, begun, edit, outcomes, revised, step
from studies import prereg, rows, write

START = "import glob, os, pathlib\nP = pathlib.Path\ndef text(name): return P(name).read_text() if P(name).exists() else '-'\n"
READINGS = (
    "os.environ['PREREG_SEED']",
    "os.environ['PREREG_REPLICATIONS']",
    "text('data/1.csv')",
    "text('README.md')",
    "text('protocol.toml')",
    "[text(name) for name in sorted(glob.glob('data/*'))]",
    "sorted(glob.glob('*.md'))",
    "[os.path.exists(f'notes{k}.md') for k in range(2)]",
    "__import__('helper').X",
    "text('results/shared.txt')",
    "[text(name) for name in sorted(glob.glob('results/*.out'))]",
    "os.path.isdir('results/made')",
)
WRITINGS = (
    "pass",
    "P('results/shared.txt').write_text(seen)",
    "open('results/shared.txt', 'a').write(seen)",
    "P('results/shared.txt').unlink(missing_ok=True)",
    "P('results/shared.txt').exists() and os.rename('results/shared.txt', 'results/moved.txt')",
    "os.makedirs('results/made', exist_ok=True)",
)
FILES = ("README.md", "notes0.md", "notes1.md", "data/1.csv", "data/2.csv", "paper.Rmd")


class Study:
    def __init__(self, folder, draw):
        self.folder, self.draw = folder, draw
        self.head = {"seed": 1, "replications": 2, "aims": '"0"'}
        self.steps = {}  # the inputs of each
        write(folder, {"helper.py": "X = 0", "data/0.csv": "0", "README.md": "0"})
        for _ in range(3):
            self.add_step()

    def add_step(self):
        name = f"step{self.draw.randrange(10**6)}"
        steps = list(self.steps.items())
        inputs = self.draw.choice([None, None, ["helper.py", "data/"]])
        steps.insert(self.draw.randint(0, len(steps)), (name, inputs))
        self.steps = dict(steps)
        self.rewrite_step(name)

    def rewrite_step(self, name=None):
        name = name or self.draw.choice(list(self.steps))
        seen = f"seen = str([{', '.join(self.draw.sample(READINGS, 2))}])"
        lines = (seen, self.draw.choice(WRITINGS), f"P('results/{name}.out').write_text(seen)")
        write(self.folder, {f"{name}.py": START + "\n".join(lines)})

    def move_or_remove_step(self):
        name = self.draw.choice(list(self.steps))
        inputs = self.steps.pop(name)
        if len(self.steps) < 2 or self.draw.random() < 0.5:
            self.steps[name] = inputs

    def change_file(self):
        name = self.draw.choice(FILES)
        if (self.folder / name).exists() and self.draw.random() < 0.4:
            (self.folder / name).unlink()
        else:
            write(self.folder, {name: str(self.draw.random())})

    def change_helper(self):
        write(self.folder, {"helper.py": f"X = {self.draw.random()}"})

    def change_protocol(self):
        key, value = self.draw.choice(list(self.head)), self.draw.randrange(2, 10**6)
        self.head[key] = f'"{value}"' if key == "aims" else value

    def change(self, number):
        kinds = (self.add_step, self.rewrite_step, self.move_or_remove_step, self.change_helper)
        self.draw.choice([*kinds, self.change_protocol, *[self.change_file] * 4])()
        head = "".join(f"{key} = {value}\n" for key, value in self.head.items())
        steps = "".join(step(name, inputs=inputs) for name, inputs in self.steps.items())
        write(self.folder, {"protocol.toml": f'title = "T"\n{head}{steps}', "LICENSE": str(number)})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("REVISING_SEEDS", "2"))))
def test_any_amendments_give_the_bytes_of_a_fresh_run(tmp_path, seed):
    study, kept = Study(tmp_path / "study", random.Random(seed)), 0
    for number in range(8):
        study.change(number)
        prereg(*(["amend", study.folder, "-m", "Changed"] if number else ["sign", study.folder]))
        prereg("run", study.folder)
        if newly_kept := sum(bool(one["kept_from"]) for one in outcomes(study.folder)):
            assert_as_if_fresh(study.folder, tmp_path / "fresh")
            kept += newly_kept
    assert kept


SIMULATION = """\
from sim import simulate
def generate(rng, n): return rng.normal(size=n)
def mean(data): return data.mean(), 1.0
def first(data): return data[0], 1.0
if __name__ == "__main__":
    simulate(conditions={"n": [5, 9]}, generate=generate, methods={"mean": mean}, truth=0)
"""


@pytest.mark.slow
def test_steps_cells_and_shards_together(tmp_path):
    steps = "replications = 20\n" + step("study", inputs=[]) + step("size")
    size = "open('size.txt', 'w').write(str(len(open('results/tables/performance.csv').read())))"
    study = begun(tmp_path / "study", steps, {"study.py": SIMULATION, "size.py": size, "other.csv": "1"})
    edit(study, "study.py", '"mean": mean', '"mean": mean, "first": first')
    prereg("amend", study, "-m", "A method", saying=["mean: reuse 40 replications, compute 0", "compute 40"])
    prereg("run", study, "--shard", "1/2", "--jobs", 1)
    prereg("run", study, "--jobs", 1, saying="took 40 of its methods' 80 replications from run 1")
    assert_as_if_fresh(study, tmp_path / "fresh")
    row = [one["method"] for one in rows(study / "results/tables/performance.csv")].index("first") + 1
    prereg("explain", study, f"performance:{row}:value", saying="after results were known: see D")
    edit(study, "protocol.toml", "baised", "biased")
    assert revised(study, {"other.csv": "2"}) == []
