// Starting the verifier in a Pyodide that has just loaded. The page does this, and so does the build, as a trial.
import * as primitives from "./primitives.js";

// `files` holds pairs of a name under site-packages and its bytes.
// Returns `Desk.answer` of prereg/cli/page.py.
export function verifier(pyodide, files) {
  const folder = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const [name, content] of files) {
    const path = `${folder}/${name}`;
    pyodide.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    pyodide.FS.writeFile(path, content, { canOwn: true });
  }
  pyodide.registerJsModule("javascript_primitives", { ...primitives });
  pyodide.runPython("import gc, importlib; gc.set_threshold(200_000); importlib.invalidate_caches()");
  return pyodide.pyimport("prereg.cli.page").Desk().answer;
}
