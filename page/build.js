// Writes the page as one file: `node build.js PACKAGES OUT`, where libraries.py has filled PACKAGES.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { loadPyodide } from "pyodide";
import { verifier } from "./python.js";

const here = dirname(fileURLToPath(import.meta.url));
const read = (name) => readFileSync(join(here, name));
const packed = (bytes) => gzipSync(bytes).toString("base64");
const sha256 = (content, encoding) => createHash("sha256").update(content).digest(encoding);

// A library that the verifier needs and that has no wheel for a browser fails here, not in a reader's hands.
async function tryOut(pyodide, files) {
  const report = "/report.pdf";
  pyodide.FS.writeFile(report, read("../tests/released/small.pdf"));
  const copies = files.map(([name, content]) => [name, content.slice()]);
  const reply = await verifier(pyodide, copies)({ ask: "verify", typed: {}, files: [["report", report]] });
  if (reply.outcome !== "untrusted") throw new Error(`The trial report did not verify: ${reply.transcript}`);
}

async function script(entry, options = {}) {
  const { outputFiles } = await build({
    absWorkingDir: here,
    entryPoints: [entry],
    bundle: true,
    minify: true,
    write: false,
    format: "iife",
    ...options,
  });
  return outputFiles[0].text;
}

function credits(folder) {
  const { esbuild, ...bundled } = JSON.parse(read("package.json")).dependencies;
  const wheels = readdirSync(folder).filter((name) => name.endsWith(".dist-info"));
  return [
    ...Object.entries(bundled).map((pair) => pair.join(" ")),
    ...wheels.sort().map((name) => name.replace(".dist-info", "").replace("-", " ")),
  ].join(", ");
}

// Node would print the line that raised, which in Pyodide is a megabyte long.
process.on("uncaughtException", (error) => {
  console.error(error.message);
  process.exit(1);
});

const [folder, out] = process.argv.slice(2).map((path) => resolve(path));
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
pyodide.mountNodeFS("/packages", folder);
pyodide.runPython(read("bytecode.py").toString());
const files = pyodide.runPython("packages('/packages')").toJs();
await tryOut(pyodide, files);
const library = pyodide.runPython("standard_library()").toJs();

const worker = await script("worker.js", {
  external: ["node:*", "ws"],
  define: { "import.meta.url": '"file:///"' },
  // From disk, a browser starts only a classic worker. Pyodide refuses one merely because it would load
  // scripts, which it does not here.
  banner: { js: "self.importScripts = undefined;" },
});
const main = await script("main.js");
const style = read("style.css").toString();
const parts = {
  policy: [
    "default-src 'none'",
    `script-src 'sha256-${sha256(main, "base64")}' 'wasm-unsafe-eval'`,
    `style-src 'sha256-${sha256(style, "base64")}'`,
    "worker-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; "),
  style,
  main,
  credits: credits(folder),
  version: read("../pyproject.toml").toString().match(/^version = "(.+)"/m)[1],
  worker: Buffer.from(worker).toString("base64"),
  wasm: packed(read("node_modules/pyodide/pyodide.asm.wasm")),
  library: packed(library),
  packages: packed(Buffer.concat(files.map(([, content]) => content))),
  index: JSON.stringify({
    sizes: files.map(([name, content]) => [name, content.length]),
    runtime: JSON.parse(read("node_modules/pyodide/pyodide-lock.json")).info,
  }),
};
const page = read("page.html").toString().replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]);
mkdirSync(dirname(out), { recursive: true });
writeFileSync(`${out}.partial`, page);
renameSync(`${out}.partial`, out);
console.log(`Wrote ${process.argv[3]}: ${(page.length / 1e6).toFixed(1)} MB, SHA-256 ${sha256(page, "hex")}`);
