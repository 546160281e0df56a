// The page never reloads, so the form keeps its values. Users' text goes in by textContent only.
"use strict";

const $ = (selector, root = document) => root.querySelector(selector);
const form = $("#sample");
const controls = [...document.querySelectorAll("[data-field]")];
let changes = 0; // to the results, which a change to the form clears

function percent(p) {
  return p > 0.99 ? ">99%" : p < 0.01 ? "<1%" : `${Math.round(100 * p)}%`;
}

function showErrors(errors) {
  let first = null;
  const names = new Set(controls.map((control) => control.dataset.field));
  const general = Object.keys(errors).filter((name) => !names.has(name)).map((name) => errors[name]);
  for (const control of controls) {
    const name = control.dataset.field;
    const text = errors[name] ?? (name === "request" ? general.join(" ") : "");
    Object.assign($(`#${control.id}-error`), { textContent: text, hidden: !text });
    control.setAttribute("aria-invalid", Boolean(text));
    if (text) first ??= control;
  }
  first?.focus();
}

// Resolves to the answer, or to null after showing why there is none.
async function ask(address, options, field) {
  try {
    const response = await fetch(address, options);
    const answer = await response.json();
    showErrors(response.ok ? {} : answer.errors);
    return response.ok ? answer : null;
  } catch {
    const cause = "There was no answer. Check that the server runs, and that any file you chose";
    showErrors({ [field]: `${cause} has not changed since.` });
    return null;
  }
}

function row(template, name, probability) {
  const item = $(template).content.cloneNode(true);
  $(".name", item).textContent = name;
  $(".value", item).textContent = percent(probability);
  return item;
}

function levelItem(level) {
  const item = $("#level").content.cloneNode(true);
  $("h3", item).textContent = level.name[0].toUpperCase() + level.name.slice(1);
  for (const { name, probability } of level.likeliest) {
    const call = row("#call", name, probability);
    $("i", call).style.width = `${100 * probability}%`;
    $("ul", item).append(call);
  }
  return item;
}

function regimenItem({ regimen, probability, low, high, patients }) {
  const item = row("#regimen", regimen, probability);
  Object.assign($("i", item).style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  $("b", item).style.left = `${100 * probability}%`;
  $(".hint", item).textContent =
    `95% interval ${percent(low)} to ${percent(high)}. ` +
    `Given to ${patients} training ${patients === 1 ? "patient" : "patients"} with this cancer.`;
  return item;
}

function list(element, texts) {
  const items = texts.map((text) => Object.assign(document.createElement("li"), { textContent: text }));
  element.replaceChildren(...items);
  (element.closest("details") ?? element).hidden = !texts.length;
}

function show(answer) {
  changes += 1;
  $("#waiting").hidden = Boolean(answer);
  $("#answer").hidden = !answer;
  if (!answer) return;
  const { diagnosis, ranking } = answer;
  list($("#warnings"), answer.warnings);
  list($("#notes ul"), answer.notes);
  $("#diagnosis").hidden = !diagnosis;
  $("#verdict").textContent = diagnosis?.summary ?? "";
  $("#tree").replaceChildren(...(diagnosis?.levels ?? []).map(levelItem));
  $("#ranking").hidden = !ranking;
  $("#comparison").textContent = ranking?.summary ?? "";
  $("#regimens").replaceChildren(...(ranking?.regimens ?? []).map(regimenItem));
  $("#caveat").textContent = ranking?.caveat ?? "";
  const versions = Object.entries(answer.versions).map(([task, n]) => `${task} version ${n}`);
  $("#versions").textContent = `Models: ${versions.join(", ")}.`;
  $("#results").focus();
}

function consent(given) {
  $("#contribute").checked = given;
  if ($("#received")) $("#received").hidden = !given;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  show(null); // one patient's results must never stand beside another's form
  const [file] = $("#file").files;
  const limit = Number($("#file").dataset.limit);
  if (!file) return showErrors({ file: "Choose a file." });
  if (file.size > limit) {
    return showErrors({ file: `This file is over the limit of ${limit / 1e6} MB. Send one sample.` });
  }
  const body = new FormData(form);
  const clinical = controls
    .filter((control) => control.dataset.field.startsWith("clinical."))
    .map((control) => [control.dataset.field.slice("clinical.".length), control.value]);
  body.set("clinical", JSON.stringify(Object.fromEntries(clinical)));
  form.ariaBusy = "true";
  const before = changes;
  const answer = await ask(form.action, { method: "POST", body }, "request");
  form.ariaBusy = "false";
  if (changes === before) show(answer);
  if (answer?.receipt) {
    $("#kept").append(Object.assign(document.createElement("code"), { textContent: answer.receipt }));
    $("#kept").hidden = false;
    consent(false); // consent is given for one sample
  }
});

form.addEventListener("input", ({ target }) => {
  if (target.id === "file") showErrors({});
  if (!["contribute", "treatment"].includes(target.id)) show(null);
});
$("#contribute").addEventListener("change", (event) => consent(event.target.checked));
consent(false);

$("#example").addEventListener("click", async () => {
  const chosen = new DataTransfer();
  chosen.items.add(new File([await (await fetch("example.csv")).blob()], "example.csv"));
  $("#file").files = chosen.files;
  $("#file").dispatchEvent(new Event("input", { bubbles: true }));
});

$("#erase").addEventListener("submit", async (event) => {
  event.preventDefault();
  $("#erased").value = "";
  const receipt = $("#receipt").value.trim();
  if (!/^\w+$/.test(receipt)) return showErrors({ receipt: "Paste the receipt here." });
  if (await ask(`api/contributions/${receipt}`, { method: "DELETE" }, "receipt")) {
    $("#erased").value = "Deleted.";
  }
});
