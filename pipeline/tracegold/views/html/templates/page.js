"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [search, state, tag, showing] = ["search", "state", "tag", "showing"].map((id) => document.getElementById(id));
const cases = all(".case");

function filter() {
  const wanted = search.value.trim().toLowerCase();
  for (const row of cases) {
    row.hidden =
      (state.value && !row.dataset.state.split(" ").includes(state.value)) ||
      (tag.value && !JSON.parse(row.dataset.tags).includes(tag.value)) ||
      !row.textContent.toLowerCase().includes(wanted);
  }
  showing.value = `${cases.filter((row) => !row.hidden).length} of ${cases.length}`;
}

// A link to a case opens it, even if a filter was hiding it.
function reveal(hash) {
  const row = cases.find((each) => each.id === decodeURIComponent(hash.slice(1)));
  if (!row) return;
  if (row.hidden) search.value = state.value = tag.value = "";
  filter();
  row.open = true;
  row.scrollIntoView();
  row.firstElementChild.focus({ preventScroll: true });
}

function readable(chart) {
  const [plot, cursor, caption] = [".plot", ".cursor", "figcaption"].map((part) => chart.querySelector(part));
  const points = all("tbody tr", chart);
  let at = points.length - 1;
  const pick = (number) => {
    at = Math.max(0, Math.min(points.length - 1, number));
    cursor.hidden = false;
    cursor.style.left = `${(100 * (at + 0.5)) / points.length}%`;
    caption.textContent = [...points[at].cells].map((cell) => cell.textContent).join(": ");
  };
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    pick(Math.floor(((event.clientX - box.left) / box.width) * points.length));
  });
  plot.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: points.length }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    pick(next);
  });
}

if (search) {
  const [filters, grid, columns] = [".filters", ".grid", "#columns"].map((part) => document.querySelector(part));
  filters.hidden = false;
  filters.addEventListener("input", filter);
  filters.addEventListener("change", filter);
  grid.addEventListener("pointerover", ({ target }) => {
    if (target.matches("i")) target.title = columns.children[all("i", target.parentNode).indexOf(target)].textContent;
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    search.focus();
  });
  for (const link of all('a[href^="#case-"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.replaceState(null, "", link.hash);
      reveal(link.hash);
    });
  }
  window.addEventListener("hashchange", () => reveal(location.hash));
  all(".chart").forEach(readable);
  filter();
  reveal(location.hash);
}
