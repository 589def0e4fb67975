// The form. Any change to it withdraws the verdict, and asks for a new one.
import { showFiles } from "./browsing.js";
import { afterPause, byId } from "./elements.js";
import { ask, start } from "./questions.js";
import { showFault, showNothing, showVerdict, showWork } from "./verdict.js";

const form = byId("form");
const inputs = (type) => [...form.querySelectorAll(`input[type=${type}]`)];
let edits = 0;
let verifying = false;

async function verify() {
  if (verifying || !byId("report").files.length) return;
  const edition = edits;
  const texts = inputs("text").map((input) => [input.id, input.value]);
  const files = inputs("file").flatMap((input) => [...input.files].map((file) => [input.id, file]));
  verifying = true;
  try {
    const reply = await ask({ ask: "verify", typed: Object.fromEntries(texts) }, files);
    if (edition === edits) {
      showFiles(reply.files ?? []);
      showVerdict(reply);
    }
  } catch (fault) {
    if (edition === edits) showFault(fault.message);
  }
  verifying = false;
  if (edition !== edits) verify();
}

function withdraw() {
  edits++;
  const [report] = byId("report").files;
  if (report) showWork(report.name);
  else showNothing();
}

const verifySoon = afterPause(verify, 400);
form.addEventListener("input", ({ target }) => {
  withdraw();
  if (target.type === "file") verify();
  else verifySoon();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  withdraw();
  verify();
  byId("verdict").focus();
});

byId("clear").onclick = () => {
  for (const input of byId("more").querySelectorAll("input")) input.value = "";
  withdraw();
  verify();
};

// A file that is dropped on no other field is the report. The browser would otherwise open it in place of this page.
const isReport = (event) =>
  event.dataTransfer.types.includes("Files") && !event.target.matches?.("#more [type=file]");
document.addEventListener("dragover", (event) => {
  if (isReport(event)) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  if (!isReport(event)) return;
  event.preventDefault();
  const first = new DataTransfer();
  first.items.add(event.dataTransfer.files[0]);
  byId("report").files = first.files;
  withdraw();
  verify();
});

start();
// The reader may have chosen a file while the page was loading.
withdraw();
verify();
