"use strict";
// Names come from the model, so they only ever become text nodes.

const MOST_MATCHES = 200;
const byId = (id) => document.getElementById(id);
const { steps, ops, kernels } = JSON.parse(byId("data").textContent);
const boxes = steps.map((_, index) => byId(`step${index}`));

const opsByName = new Map();
for (const [name, ...rest] of ops) opsByName.set(name, [...(opsByName.get(name) ?? []), rest]);

// One entry for each source node of each step; a transfer only repeats its value's name.
const entries = steps.flatMap((step, index) => {
  const isTransfer = boxes[index].classList.contains("transfer");
  return (step.names.length ? step.names : [step.title]).map((name) => {
    const kinds = isTransfer ? ["transfer"] : (opsByName.get(name) ?? []).map(([op]) => op);
    const label = isTransfer ? `${step.title}: ${name}` : name;
    return { index, label, text: [name, step.title, step.device, ...kinds].join(" ").toLowerCase() };
  });
});

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function button(label, action) {
  const made = element("button", label);
  made.addEventListener("click", action);
  return made;
}

let preferredForm = "IR";

function showCode(forms) {
  const shown = preferredForm in forms ? preferredForm : Object.keys(forms)[0];
  const tabs = Object.keys(forms).map((form) => {
    const tab = button(form, () => {
      preferredForm = form;
      showCode(forms);
    });
    tab.setAttribute("aria-pressed", form === shown);
    return tab;
  });
  byId("forms").replaceChildren(...tabs);
  byId("code").textContent = forms[shown] ?? "";
}

function select(index) {
  const step = steps[index];
  document.querySelectorAll(".selected").forEach((old) => old.classList.remove("selected"));
  const edges = document.querySelectorAll(`[data-from="${index}"], [data-to="${index}"]`);
  [boxes[index], ...edges].forEach((part) => part.classList.add("selected"));
  byId("title").textContent = step.title;
  byId("summary").textContent = [`on ${step.device}`, step.summary].filter(Boolean).join(", ");
  const rows = step.names.flatMap((name) =>
    (opsByName.get(name) ?? [["", "", ""]]).map(([op, , reason]) =>
      element("tr", ...[name, op, reason].map((text) => element("td", text))),
    ),
  );
  byId("nodes").replaceChildren(...rows);
  showCode(kernels[step.kernel] ?? {});
  byId("details").hidden = false;
}

function reveal(index) {
  select(index);
  boxes[index].scrollIntoView({ block: "center" });
}

let matches = [];
let current = -1;

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  matches = words.length ? entries.filter(({ text }) => words.every((w) => text.includes(w))) : [];
  current = -1;
  const matched = new Set(matches.map(({ index }) => index));
  boxes.forEach((box, index) =>
    box.classList.toggle("unmatched", words.length > 0 && !matched.has(index)),
  );
  const listed = matches.slice(0, MOST_MATCHES).map(({ index, label }) => {
    const item = element("li", button(label, () => reveal(index)));
    item.className = steps[index].device.split(":")[0];
    return item;
  });
  byId("matches").replaceChildren(...listed);
  byId("count").textContent = words.length ? `${matches.length} found; Enter goes to the next` : "";
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  current = (current + 1) % matches.length;
  reveal(matches[current].index);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
boxes.forEach((box, index) => {
  box.addEventListener("click", () => select(index));
  box.addEventListener("keydown", (event) => event.key === "Enter" && select(index));
});

const firstKernel = steps.findIndex((step) => step.kernel);
if (firstKernel >= 0) select(firstKernel);
