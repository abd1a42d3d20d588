const [form, rater, progress, count, clear] = ["toolbar", "rater", "progress", "count", "clear"].map(
  (id) => document.getElementById(id),
);
const study = form.dataset.study;
const radios = [...document.querySelectorAll("input[type=radio]")];
progress.max = document.querySelectorAll("[role=radiogroup]").length;

// The stored copy is the only state, so that two tabs never overwrite each other's ratings.
const stored = () => JSON.parse(localStorage.getItem(study)) ?? { study, rater: "", ratings: {} };

function showProgress(state) {
  progress.value = Object.keys(state.ratings).length;
  count.textContent = `${progress.value} of ${progress.max} rated`;
}

function restore() {
  const state = stored();
  rater.value = state.rater;
  for (const radio of radios) radio.checked = state.ratings[radio.name] === Number(radio.value);
  showProgress(state);
}

document.addEventListener("input", ({ target }) => {
  const state = stored();
  if (target === rater) state.rater = rater.value.trim();
  else state.ratings[target.name] = Number(target.value);
  localStorage.setItem(study, JSON.stringify(state));
  showProgress(state);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(stored(), null, 1)]));
  link.download = `ratings-${stored().rater}.json`;
  link.click();
});

clear.addEventListener("click", () => {
  if (!confirm("Remove your name and all ratings from this browser?")) return;
  localStorage.removeItem(study);
  restore();
});

window.addEventListener("storage", restore);
restore();
