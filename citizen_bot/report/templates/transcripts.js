// Shows one trial, arm beside arm. Only its records are unpacked, and what they hold is only ever
// set as text, never as HTML.
"use strict";

const TURNS_AT_ONCE = 200;
const FOLDED_FROM = 2000; // Characters.
const CHARACTERS_AT_ONCE = 100000;
const FILES_AT_ONCE = 50;
const LINES_AT_ONCE = 500;
const FILES_UNFOLDED = 5;

const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const tasks = new Map(index.tasks);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Appends a list a page at a time.
function paged(parent, items, size, render, from = 0) {
  parent.append(...render(items.slice(from, from + size)));
  if (items.length <= from + size) return;
  const more = element("button", "", "Show more");
  more.onclick = () => {
    more.remove();
    paged(parent, items, size, render, from + size);
  };
  parent.append(more);
}

async function fileFromFolder(name) {
  const file = [...byId("folder").files].find((each) => each.webkitRelativePath.endsWith(`/${name}`));
  if (!file) throw new Error("It is not in this file. Open the bundle's folder, above.");
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const hex = [...hash].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  if (`sha256:${hex}` !== index.digests[name]) throw new Error("That folder holds another run.");
  return file;
}

async function packedRecord(position) {
  const embedded = byId(`record-${position}`);
  if (embedded) return new Blob([Uint8Array.from(atob(embedded.textContent), (c) => c.charCodeAt(0))]);
  // A very large record is kept in pieces: NAME, NAME.1, NAME.2.
  const names = [`trials/${String(position).padStart(6, "0")}.jsonl.gz`];
  while (`${names[0]}.${names.length}` in index.digests) names.push(`${names[0]}.${names.length}`);
  return new Blob(await Promise.all(names.map(fileFromFolder)));
}

async function entriesOf(attempt) {
  const packed = await packedRecord(attempt.position);
  const text = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

function fields(value) {
  if (typeof value !== "object" || value === null) return String(value);
  const written = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  return Object.entries(value).map(([name, item]) => `${name}: ${written(item)}`).join("\n");
}

// The content of a message in any of the three protocols. What is not known is shown as JSON.
function words(content) {
  if (content === null || content === undefined) return "";
  if (typeof content !== "object") return String(content);
  if (Array.isArray(content)) return content.map(words).filter(Boolean).join("\n\n");
  const call = content.function ?? content;
  const input = call.input ?? call.arguments;
  if (call.name && input !== undefined) return `▸ ${call.name}\n${fields(input)}`;
  const known = ["text", "thinking", "content", "output", "summary", "tool_calls"];
  const parts = known.filter((name) => name in content).map((name) => content[name]);
  return parts.length ? words(parts) : JSON.stringify(content, null, 1);
}

function messageTurn({ role, content }, isBranch) {
  const isResult = [content].flat().some((part) => /tool_result|call_output/.test(part?.type));
  return {
    label: `${isResult ? "tool result" : role}${isBranch ? " (another thread)" : ""}`,
    text: role === "tools" ? JSON.stringify(content, null, 1) : words(content),
    kind: role === "assistant" ? "assistant" : "",
    folded: ["tools", "system", "developer"].includes(role),
  };
}

// The message at a place in the conversation that ends at `end`, looked up through any repeats.
function messageAt(messages, end, place) {
  let message = messages.get(end);
  while (message) {
    const { id, before, parent, repeats } = message;
    if (place >= before && !repeats) return message;
    const next = place < before ? parent : repeats.of;
    if (place >= before) place += repeats.start - before;
    message = next < id && messages.get(next);
  }
  return { role: "missing", content: null };
}

// Messages that were sent again are shown above already, so a stretch is named by its two ends.
function repeatTurn(messages, { of, start, count }) {
  const turnAt = (place) => messageTurn(messageAt(messages, of, place), false);
  const first = turnAt(start);
  if (count === 1) return { ...first, label: `${first.label} (sent again)`, folded: true };
  const opening = ({ label, text }) => `${label}: ${text.slice(0, 200)}`;
  const text = `From ${opening(first)}\n\nTo ${opening(turnAt(start + count - 1))}`;
  return { label: `${count.toLocaleString("en")} earlier messages, sent again`, text, folded: true };
}

function eventTurn(entry) {
  const failure = (label, text) => ({ label, text, kind: "bad" });
  switch (entry.type) {
    case "launch-failed":
      return failure("launch failed", entry.reason);
    case "refusal":
      return failure(`request refused: ${entry.cause}`, entry.detail);
    case "reply":
      return entry.error && failure(`API error ${entry.status ?? ""}`, entry.error);
    case "exit":
      return { label: `ended: ${entry.ending}`, text: entry.detail || `exit code ${entry.code}` };
    case "downloaded":
      return entry.missed > 0 && failure(`downloads that the ${entry.phase} missed`, entry.misses.join("\n"));
    case "check": {
      const held = (entry.held_back ?? []).map(({ path, reason }) => `\nheld back: ${path} (${reason})`);
      return { label: "check", text: `${entry.output}\nreward: ${entry.reward ?? "none"}${held.join("")}`.trim() };
    }
  }
}

function turnsOf(entries) {
  const turns = [];
  const messages = new Map();
  let last = null;
  for (const entry of entries) {
    if (entry.type === "message") {
      turns.push(entry.repeats ? repeatTurn(messages, entry.repeats) : messageTurn(entry, entry.parent !== last));
      const above = messages.get(entry.parent);
      messages.set(entry.id, { ...entry, before: above ? above.before + (above.repeats?.count ?? 1) : 0 });
      last = entry.id;
    } else {
      turns.push(eventTurn(entry));
    }
  }
  for (const stream of ["stdout", "stderr"]) {
    const text = entries.filter((entry) => entry.stream === stream).map((entry) => entry.text).join("");
    turns.push(text && { label: stream, text, folded: last !== null });
  }
  return turns.filter(Boolean);
}

function turnElement({ label, text, kind = "", folded = false }) {
  const isLong = text.length > FOLDED_FROM;
  const size = isLong ? ` · ${text.length.toLocaleString("en")} characters` : "";
  const body = element("pre", "");
  const turn = element("details", kind, element("summary", "", label + size), body);
  paged(body, text, CHARACTERS_AT_ONCE, (part) => [part]);
  turn.open = !folded && !isLong;
  return turn;
}

// Control characters and the marks that reverse reading order could make code read as other code.
const visible = (text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
const linesOf = (text) => (text ? text.replace(/\n$/, "").split(/\r?\n/) : []);

// A changed path as the lines of a unified diff. A line that starts with a backslash is a remark.
function diffOf({ change, kind, size, text, base64, diff }) {
  if (change === "deleted") return [];
  if (kind === "link") return [`\\ A link to ${text}`];
  if (diff) return linesOf(diff);
  if (kind === "folder") return [];
  if (typeof text !== "string") {
    return [`\\ ${base64 ? "Binary" : "Not kept"}: ${size.toLocaleString("en")} bytes`];
  }
  if (change === "added") return linesOf(text).map((line) => `+${line}`);
  return ["\\ No diff was kept. The file now reads:", ...linesOf(text).map((line) => ` ${line}`)];
}

function lineElement(line) {
  const kind = { "+": "added", "-": "deleted", "@": "remark", "\\": "remark" }[line[0]] ?? "";
  const cut = line.length > FOLDED_FROM ? `… (${line.length.toLocaleString("en")} characters)` : "";
  return element("span", kind, `${visible(line.slice(0, FOLDED_FROM))}${cut}\n`);
}

function fileElement(file, workdir, isOpen) {
  const path = file.path.startsWith(`${workdir}/`) ? file.path.slice(workdir.length + 1) : file.path;
  const title = [`${file.change} `, element("code", "", visible(path) + (file.kind === "folder" ? "/" : ""))];
  const lines = diffOf(file);
  if (!lines.length) return element("p", "file", ...title);
  const body = element("pre", "diff");
  paged(body, lines, LINES_AT_ONCE, (some) => some.map(lineElement));
  return Object.assign(element("details", "file", element("summary", "", ...title), body), { open: isOpen });
}

function changesElement(entries) {
  const summary = entries.find((entry) => entry.type === "changes");
  const all = entries.filter((entry) => entry.type === "file");
  if (!summary && !all.length) return "";
  const files = all.filter((file) => !/\/\.git(\/|$)/.test(file.path));
  const hidden = all.length - files.length;
  const remarks = [
    !summary?.complete && `Incomplete: ${summary ? "a size limit left out some paths or content" : "the runner stopped"}.`,
    summary?.count > all.length && `${all.length.toLocaleString("en")} of ${summary.count.toLocaleString("en")} are listed.`,
    hidden > 0 && `Not shown: ${hidden.toLocaleString("en")} inside .git.`,
  ].filter(Boolean);
  const label = `Changes: ${files.length.toLocaleString("en")} ${files.length === 1 ? "path" : "paths"}`;
  const changes = element("details", "changes", element("summary", "", label));
  if (remarks.length) changes.append(element("p", "remark", remarks.join(" ")));
  const show = (file) => fileElement(file, summary?.workdir.replace(/\/$/, "") ?? "", files.length <= FILES_UNFOLDED);
  paged(changes, files, FILES_AT_ONCE, (some) => some.map(show));
  return Object.assign(changes, { open: true });
}

async function armElement(attempt) {
  const [tone, word] = attempt.passed ? ["good", "passed"] : ["bad", "failed"];
  const title = element("h3", "", attempt.arm, element("span", `status ${tone}`, word));
  const turns = element("div", "turns");
  let changes = "";
  try {
    const entries = await entriesOf(attempt);
    changes = changesElement(entries);
    paged(turns, turnsOf(entries), TURNS_AT_ONCE, (some) => some.map(turnElement));
  } catch (error) {
    turns.append(element("p", "", `The transcript cannot be shown. ${error.message}`));
  }
  return element("article", "", title, element("p", "footnote", attempt.facts), changes, turns);
}

const trialsOf = (task) => [...new Set(tasks.get(task).map((a) => a.trial))].sort((a, b) => a - b);

function attemptsOf(task, trial) {
  const attempts = tasks.get(task).filter((attempt) => attempt.trial === trial);
  return attempts.sort((a, b) => index.arms.indexOf(a.arm) - index.arms.indexOf(b.arm));
}

const disagree = ([task, trial]) => new Set(attemptsOf(task, trial).map((a) => a.passed)).size > 1;
const allTrials = [...tasks.keys()].flatMap((task) => trialsOf(task).map((trial) => [task, trial]));
const chosen = () => [byId("task").value, Number(byId("trial").value)];

async function show(task, trial = trialsOf(task)[0]) {
  byId("task").value = task;
  byId("trial").replaceChildren(...trialsOf(task).map((n) => new Option(n, n, false, n === trial)));
  const arms = await Promise.all(attemptsOf(task, trial).map(armElement));
  if (String(chosen()) === String([task, trial])) byId("arms").replaceChildren(...arms);
}

function nextDisagreement() {
  const at = allTrials.findIndex((one) => String(one) === String(chosen()));
  return allTrials.slice(at + 1).find(disagree) ?? allTrials.find(disagree);
}

for (const task of tasks.keys()) byId("task").append(new Option(task, task));
byId("task").onchange = () => show(byId("task").value);
byId("trial").onchange = () => show(...chosen());
byId("folder")?.addEventListener("change", () => show(...chosen()));
byId("next").onclick = () => show(...nextDisagreement());
byId("next").disabled = !allTrials.some(disagree);
byId("task-table")?.addEventListener("click", ({ target }) => {
  const task = target.closest("tbody tr")?.cells[0].textContent;
  if (tasks.has(task)) show(task).then(() => byId("transcripts").scrollIntoView());
});
show(...(allTrials.find(disagree) ?? allTrials[0]));
