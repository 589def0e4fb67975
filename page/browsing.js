// Browsing the signed files. Python filters them, and sends one screenful at a time.
import { afterPause, byId, element, fill } from "./elements.js";
import { ask } from "./questions.js";

let files = [];
let chosen = null;
let page = 0;
let requests = 0;

export function showFiles(signed) {
  files = signed;
  requests++;
  byId("viewer").hidden = true;
  byId("file-filter").value = "";
  list();
}

function list() {
  const wanted = byId("file-filter").value.trim().toLowerCase();
  for (const [id, isTable] of [["tables", true], ["sources", false]]) {
    const matching = files.filter((file) => file.is_table === isTable && file.label.toLowerCase().includes(wanted));
    byId(`${id}-count`).textContent = `(${matching.length.toLocaleString("en")})`;
    fill(byId(id), matching, (file) =>
      element("li", {}, element("button", { className: "link", onclick: (e) => open(file, e.target) }, file.label)),
    );
  }
}

async function open(file, button) {
  chosen = file;
  byId("close").onclick = () => {
    byId("viewer").hidden = true;
    (button.isConnected ? button : byId("file-filter")).focus();
  };
  byId("row-filter").value = "";
  byId("viewer-name").textContent = file.label;
  byId("viewer-content").replaceChildren();
  byId("viewer-place").textContent = "Reading…";
  byId("viewer").hidden = false;
  byId("viewer-name").focus();
  await turnTo(0);
  byId("viewer").scrollIntoView({ block: "nearest" });
}

async function turnTo(wanted) {
  const request = ++requests;
  const reply = await ask({ ask: "read", name: chosen.name, filter: byId("row-filter").value, page: wanted }).catch(
    () => ({ place: "This file could not be read. Press “Check” to start again.", rows: [], page: 0, pages: 1 }),
  );
  if (request !== requests) return;
  page = reply.page;
  byId("viewer-place").textContent = reply.place;
  byId("row-hint").hidden = !reply.columns;
  byId("pager").hidden = reply.pages === 1;
  byId("previous").ariaDisabled = page === 0;
  byId("next").ariaDisabled = page === reply.pages - 1;
  byId("viewer-content").replaceChildren(table(reply));
  byId("viewer-content").scrollTop = 0;
}

function table({ columns, rows }) {
  const heading = (scope) => (text) => element("th", { scope }, text);
  const head = columns ? [element("thead", {}, element("tr", {}, ...["Row", ...columns].map(heading("col"))))] : [];
  const body = rows.map(([number, ...cells]) =>
    element("tr", {}, heading("row")(number), ...cells.map((cell) => element("td", {}, cell))),
  );
  return element("table", { className: columns ? "data" : "code" }, ...head, element("tbody", {}, ...body));
}

byId("file-filter").oninput = afterPause(list);
byId("row-filter").oninput = afterPause(() => turnTo(0));
byId("previous").onclick = () => turnTo(page - 1);
byId("next").onclick = () => turnTo(page + 1);
