// Starting the verifier in a Pyodide that has just loaded. The page does this, and so does the build, as a trial.
import { signedUnder } from "./authorities.js";
import { bls, ed25519 } from "./primitives.js";

// `files` holds pairs of a name under site-packages and its bytes.
// Returns a function that puts a question to `Desk.answer` of prereg/cli/page.py.
export function verifier(pyodide, files) {
  const folder = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const [name, content] of files) {
    const path = `${folder}/${name}`;
    pyodide.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    pyodide.FS.writeFile(path, content, { canOwn: true });
  }

  // A browser checks a certificate only asynchronously, and Python cannot wait. So a stamp that is new gets
  // a no; it is then checked, and if it holds, the question is put again.
  const stamps = new Map();
  const unchecked = [];
  function stamp(...given) {
    if (!stamps.has(given.join())) unchecked.push(given);
    return stamps.get(given.join()) ?? false;
  }

  pyodide.registerJsModule("javascript_primitives", { bls, ed25519, stamp });
  pyodide.runPython("import gc, importlib; gc.set_threshold(200_000); importlib.invalidate_caches()");
  const { answer } = pyodide.pyimport("prereg.cli.page").Desk();

  return async (question) => {
    const reply = answer(JSON.stringify(question));
    let anyHolds = false;
    for (const given of unchecked.splice(0)) {
      stamps.set(given.join(), await signedUnder(...given));
      anyHolds ||= stamps.get(given.join());
    }
    return JSON.parse(anyHolds ? answer(JSON.stringify(question)) : reply);
  };
}
