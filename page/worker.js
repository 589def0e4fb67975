// Runs Python away from the page's own thread, so that the page never freezes.
// The first message brings the runtime. Each later one is a question for prereg/cli/page.py.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { loadPyodide } from "pyodide";
import { verifier } from "./python.js";

const GIVEN = "/given";

function unpacked(base64, type = "application/octet-stream") {
  const bytes = Uint8Array.fromBase64?.(base64) ?? Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": type } });
}

function* split(buffer, sizes) {
  let start = 0;
  for (const [name, size] of sizes) {
    yield [name, new Uint8Array(buffer, start, size)];
    start += size;
  }
}

// Where a browser cannot run its WebAssembly, Pyodide only logs that, and then waits for ever.
function failureToInstantiate() {
  const instantiate = WebAssembly.instantiateStreaming;
  return new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...given) => instantiate(...given).catch(reject);
  });
}

async function start({ wasm, library, packages, index }) {
  // Pyodide fetches its two files. They come from the page itself, whose policy forbids any real request.
  const own = { "pyodide.asm.wasm": unpacked(wasm, "application/wasm"), "python_stdlib.zip": unpacked(library) };
  self.fetch = async (address) => own[String(address).split("/").pop()];
  const { sizes, runtime } = JSON.parse(index);
  const [pyodide, buffer] = await Promise.all([
    loadPyodide({
      indexURL: "file:///",
      createPyodideModule,
      lockFileContents: { info: runtime, packages: {} },
      jsglobals: {},
    }),
    unpacked(packages).arrayBuffer(),
  ]);
  pyodide.FS.mkdir(GIVEN);
  return { FS: pyodide.FS, answer: verifier(pyodide, split(buffer, sizes)) };
}

// The reader's files are mounted, not copied, so one that is over a limit is refused without being read.
// Each lies in a folder of its own, as prereg/cli/page.py expects.
async function ask({ FS, answer }, question, files) {
  const blobs = files.map(([, data], number) => ({ name: `${number}/${data.name}`, data }));
  const paths = files.map(([field], number) => [field, `${GIVEN}/${blobs[number].name}`]);
  FS.mount(FS.filesystems.WORKERFS, { blobs }, GIVEN);
  try {
    return await answer({ ...question, files: paths });
  } finally {
    FS.unmount(GIVEN);
  }
}

self.onmessage = ({ data }) => {
  const started = Promise.race([failureToInstantiate(), start(data)]);
  let queue = Promise.resolve();
  self.onmessage = ({ data: { id, question, files } }) => {
    queue = queue
      .then(async () => self.postMessage({ id, reply: await ask(await started, question, files) }))
      .catch((error) => self.postMessage({ id, fault: String(error) }));
  };
};
