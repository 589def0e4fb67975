"""Put prereg, and the libraries that its verifier imports, into a folder: `libraries.py UV FOLDER`.

Each library has the version and the hash in uv.lock. One with no wheel for a browser is left out; if the
verifier cannot do without it, the build fails when it tries the bundle.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

CHECKOUT = Path(__file__).resolve().parent.parent
ENTRY = "prereg.cli.page"
# Imported only inside functions that sign or run a study. They would add megabytes.
FOR_AN_AUTHOR = {"detect_secrets", "filelock", "paramiko", "rich"}


def imported() -> set[str]:
    """The distributions that the entry can reach, by imports inside functions too."""
    graph = grimp.build_graph(
        "prereg", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    providers = packages_distributions()
    modules = graph.find_upstream_modules(ENTRY) - FOR_AN_AUTHOR
    return {name.lower().replace("_", "-") for module in modules for name in providers.get(module, ())}


def requirements(names: set[str], platform: str) -> list[str]:
    """A pinned line for each of these that can run in a browser, and for all that it needs."""
    locked = {entry["name"]: entry for entry in tomllib.loads((CHECKOUT / "uv.lock").read_text())["package"]}
    lines, waiting = {}, sorted(names)
    while waiting:
        entry = locked[waiting.pop()]
        hashes = [
            f"--hash={wheel['hash']}"
            for wheel in entry.get("wheels", ())
            if wheel["url"].endswith(("-none-any.whl", f"-{platform}_wasm32.whl"))
        ]
        if hashes and entry["name"] not in lines:
            lines[entry["name"]] = f"{entry['name']}=={entry['version']} {' '.join(hashes)}"
            waiting += [needed["name"] for needed in entry.get("dependencies", ())]
    return sorted(lines.values())


def main(uv: str, folder: Path) -> None:
    runtime = json.loads((CHECKOUT / "page/node_modules/pyodide/pyodide-lock.json").read_text())["info"]
    platform = f"pyemscripten_{runtime['abi_version']}"
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run(
        [
            *(uv, "pip", "install", "--quiet", "--no-config", "--no-deps", "--require-hashes"),
            *("--only-binary", ":all:", "--python", sys.executable, "--python-version", runtime["python"]),
            *("--python-platform", f"wasm32-{platform}", "--target", folder, "-r", "-"),
        ],
        input="\n".join(requirements(imported(), platform)).encode(),
        check=True,
    )
    shutil.rmtree(folder / "bin", ignore_errors=True)
    shutil.copytree(CHECKOUT / "prereg", folder / "prereg", ignore=shutil.ignore_patterns("__pycache__"))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
