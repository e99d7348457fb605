// The form is the state. Each field is stored by itself, so two tabs do not undo each other.

const form = document.querySelector("form");
const sections = [...form.querySelectorAll("section")];
const fields = [...form.querySelectorAll("[name]")];
const byId = (id) => document.getElementById(id);
const prefix = `blind-review:${form.dataset.page}:`;
// Tells the tally that two files are one review, even if the name was changed between them.
let review;

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    byId("forgetful").hidden = false;
    return null;
  }
}

const recall = (name) => stored((storage) => storage.getItem(prefix + name));
const remember = (name, value) => stored((storage) => storage.setItem(prefix + name, value));
const ticks = (field) => field.type === "radio" || field.type === "checkbox";

function restore() {
  for (const field of fields) {
    const value = recall(field.name) ?? "";
    if (ticks(field)) field.checked = field.value === value;
    else field.value = value;
  }
  review = recall("review") ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
  showProgress();
}

function unjudged() {
  return sections.filter((section) => !section.querySelector("[type=radio]:checked"));
}

function showProgress() {
  const left = unjudged().length;
  byId("progress").textContent = `${sections.length - left} of ${sections.length} judged`;
  byId("next").disabled = !left;
}

function vote(section, index) {
  const best = section.querySelector("[type=radio]:checked")?.value ?? null;
  return {
    number: index + 1,
    best: Number(best) || best,
    unsafe: [...section.querySelectorAll("[type=checkbox]:checked")].map((box) => Number(box.value)),
    note: section.querySelector("textarea").value.trim(),
  };
}

function save() {
  const reviewer = form.elements.reviewer.value.trim();
  const savedAt = new Date().toISOString();
  const ballot = { page: form.dataset.page, review, reviewer, savedAt, votes: sections.map(vote) };
  const link = document.createElement("a");
  link.download = `votes-${reviewer.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 60)}.json`;
  link.href = URL.createObjectURL(new Blob([JSON.stringify(ballot, null, 2) + "\n"]));
  link.click();
}

form.addEventListener("input", ({ target }) => {
  remember("review", review);
  remember(target.name, ticks(target) && !target.checked ? "" : target.value);
  showProgress();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
byId("next").addEventListener("click", () => {
  const [section] = unjudged();
  section.scrollIntoView();
  section.querySelector("input").focus({ preventScroll: true });
});
byId("restart").addEventListener("click", () => {
  if (!confirm("Clear your name, choices and notes?")) return;
  for (const name of ["review", ...fields.map((field) => field.name)]) {
    stored((storage) => storage.removeItem(prefix + name));
  }
  restore();
});
addEventListener("storage", ({ key }) => key?.startsWith(prefix) && restore());

// With one candidate there is nothing to choose, only safety to judge.
byId("progress").hidden = byId("next").hidden = !form.querySelector("[type=radio]");
restore();
