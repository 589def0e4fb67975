// Showing what prereg/cli/page.py replied. Nothing is decided here.
import { byId, element, fill } from "./elements.js";

const MARKS = { good: "✓", doubt: "?", bad: "✕" };
const GRADES = { yes: "good", no: "plain", "not checked here": "doubt" };

function banner(tone, heading, ...paragraphs) {
  const verdict = byId("verdict");
  delete verdict.dataset.exitCode;
  verdict.className = tone;
  const mark = MARKS[tone] ? [element("span", { className: "mark", ariaHidden: "true" }, MARKS[tone])] : [];
  verdict.replaceChildren(
    element("h2", {}, ...mark, heading),
    ...paragraphs.map((part) => (typeof part === "string" ? element("p", {}, part) : part)),
  );
  byId("study").hidden = byId("printed").hidden = true;
}

export function showNothing() {
  banner("plain", "No report yet", "Choose a PDF or a package above. The verdict will appear here.");
}

export function showWork(name) {
  banner("plain", "Checking…", `Reading ${name}. This takes a few seconds.`, element("progress", { ariaLabel: "Checking" }));
}

export function showFault(cause) {
  banner(
    "doubt",
    "No verdict: this page could not finish",
    "That says nothing about the study. Choose the file again, try a current browser on a computer, or ask a colleague to run the command “prereg verify” on it.",
    element("details", {}, element("summary", {}, "What went wrong"), element("pre", {}, cause)),
  );
}

const item = (text) => element("li", {}, text);

function block({ text, under }) {
  const made = item(text);
  if (under.length) made.append(fill(element("ul", {}), under, block));
  return made;
}

function grade({ answer, title, detail, meaning }) {
  return element(
    "li",
    {},
    element("span", { className: `answer ${GRADES[answer]}` }, answer),
    element("div", {}, element("strong", {}, title), ": ", detail, element("p", { className: "hint" }, meaning)),
  );
}

function section(id, items, render) {
  byId(id).hidden = !items.length;
  fill(byId(id).querySelector("ul"), items, render);
}

export function showVerdict(reply) {
  const faults = reply.faults.length ? [fill(element("ul", {}), reply.faults, block)] : [];
  banner(reply.tone, reply.headline, ...faults, ...reply.advice);
  byId("transcript").textContent = reply.transcript;
  byId("printed").hidden = false;
  if (reply.grades) {
    byId("identity").replaceChildren(
      ...reply.identity.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
    );
    section("grades", reply.grades, grade);
    for (const id of ["findings", "failures", "deviations", "remarks"]) section(id, reply[id], block);
    byId("study").hidden = false;
  }
  byId("verdict").dataset.exitCode = reply.exit_code;
}
