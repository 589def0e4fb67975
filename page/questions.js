// Putting questions to the worker. After a fault, Python may be in any state, so the next question starts it anew.
const embedded = (name) => document.getElementById(`embedded-${name}`).textContent;
const waiting = new Map();
let worker = null;
let asked = 0;

export function start() {
  const source = Uint8Array.from(atob(embedded("worker")), (c) => c.charCodeAt(0));
  worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  worker.onmessage = ({ data: { id, reply, fault } }) => {
    if (fault) return stop(fault);
    waiting.get(id).resolve(reply);
    waiting.delete(id);
  };
  worker.onerror = (event) => stop(event.message ?? "The verifier did not start.");
  worker.postMessage(Object.fromEntries(["wasm", "library", "packages", "index"].map((name) => [name, embedded(name)])));
}

function stop(fault) {
  worker?.terminate();
  worker = null;
  for (const { reject } of waiting.values()) reject(new Error(fault));
  waiting.clear();
}

// `files` holds pairs of a field's name and a file that was chosen in it.
export function ask(question, files = []) {
  return new Promise((resolve, reject) => {
    if (!worker) start();
    waiting.set(++asked, { resolve, reject });
    worker.postMessage({ id: asked, question, files });
  });
}
