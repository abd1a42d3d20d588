const element = (id) => document.getElementById(id);
const [rater, progress, message] = ["rater", "progress", "message"].map(element);
const study = element("toolbar").dataset.study;
const questions = [...document.querySelectorAll("[role=radiogroup]")];
progress.max = questions.length;

// A sheet of ratings for each name, the last one used first. It is read again before each change,
// so that two tabs never overwrite each other. Where storage fails, it lives in this page alone.
let sheets = [];
let kept = true;
let unsaved = false;

function withStorage(action) {
  try {
    if (kept) action();
  } catch {
    kept = false;
  }
}
const load = () => withStorage(() => (sheets = JSON.parse(localStorage.getItem(study)) ?? []));
const store = () => withStorage(() => localStorage.setItem(study, JSON.stringify(sheets)));

const name = () => rater.value.trim().replace(/\s+/g, " ").normalize();
const isOwn = (sheet) => sheet.rater.toLowerCase() === name().toLowerCase();
const ratings = () => sheets.find(isOwn)?.ratings ?? {};
const otherSheets = () => sheets.filter((sheet) => !isOwn(sheet));
const isRated = (question) => question.querySelector(":checked") !== null;

function show() {
  const given = ratings();
  for (const radio of document.querySelectorAll("[type=radio]")) {
    radio.checked = given[radio.name] === Number(radio.value);
  }
  const last = questions.findLastIndex(isRated);
  questions.forEach((question, n) => question.classList.toggle("missed", n < last && !isRated(question)));
  progress.value = Object.keys(given).length;
  element("count").textContent = `${progress.value} of ${progress.max} rated`;
  element("next").disabled = progress.value === progress.max;
  element("kept").hidden = !kept;
  element("unkept").hidden = kept;
  const others = otherSheets().map((sheet) => sheet.rater);
  element("others").hidden = !others.length;
  element("others").textContent = `There are also ratings by ${others.join(", ")}. Type a name to go on with them.`;
  message.textContent = "";
}

function askForName() {
  message.textContent = "Type your name first.";
  rater.scrollIntoView({ block: "center" });
  rater.focus();
}

function goToUnrated() {
  const question = questions.find((question) => !isRated(question));
  question?.classList.add("missed");
  question?.scrollIntoView({ block: "center" });
  question?.querySelector("input").focus({ preventScroll: true });
}

document.addEventListener("input", ({ target }) => {
  load();
  if (target !== rater && name()) {
    const own = { rater: name(), ratings: { ...ratings(), [target.name]: Number(target.value) } };
    sheets = [own, ...otherSheets()];
    unsaved = true;
    store();
  }
  show();
  if (target !== rater && !name()) askForName();
});

rater.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing && name()) goToUnrated();
});

element("next").addEventListener("click", goToUnrated);

element("save").addEventListener("click", () => {
  if (!name()) return askForName();
  if (!progress.value) {
    message.textContent = "There is nothing to save yet. Rate some replies first.";
    return;
  }
  const link = document.createElement("a");
  const saved = JSON.stringify({ study, rater: name(), ratings: ratings() }, null, 1);
  link.href = URL.createObjectURL(new Blob([saved], { type: "application/json" }));
  link.download = `ratings-${name()}.json`;
  link.click();
  unsaved = false;
  const left = progress.max - progress.value;
  message.textContent = left ? `Saved, with ${left} still unrated.` : "Saved. Please send the file back.";
});

element("clear").addEventListener("click", () => {
  if (progress.value && !confirm(`Remove the ratings by ${name()} from this browser?`)) return;
  load();
  sheets = otherSheets();
  store();
  rater.value = "";
  show();
});

window.addEventListener("beforeunload", (event) => {
  if (unsaved && !kept) event.preventDefault();
});
window.addEventListener("storage", () => {
  load();
  show();
});

load();
rater.value = sheets[0]?.rater ?? "";
show();
