"use strict";
// The address holds the view, as #case=ID&run=ID&q=WORDS&status=fail&tag=NAME. `show` makes the page agree with it.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const parse = (hash) => new URLSearchParams(hash.replace("#", ""));
const panelKey = (view) => JSON.stringify([view.get("case"), view.get("run")]);
const wordsOf = (text) => " " + text.toLowerCase().replace(/[\s_\p{P}]+/gu, " ");
const panels = new Map(all("dialog").map((panel) => [panelKey(parse(panel.id)), panel]));
const filters = ["q", "status", "tag"].map(byId);
const rows = all(".case");
let filteredBy = ",,";

// 0 if every word starts a word of the name, 1 if the rest are in the case's text, and -1 for no match.
function rank(row, wanted) {
  const name = wordsOf(row.firstChild.lastChild.textContent);
  const has = (text) => wanted.every((word) => text.includes(/^[a-z\d]/.test(word) ? " " + word : word));
  if (has(name)) return 0;
  const panel = panels.get(panelKey(parse(row.firstChild.hash)));
  row.words ??= wordsOf(all("p, dd", panel).map((part) => part.textContent).join(" "));
  return has(name + row.words) ? 1 : -1;
}

function filter() {
  const [q, status, tag] = filters.map((field) => field.value);
  if (filteredBy === String([q, status, tag])) return;
  filteredBy = String([q, status, tag]);
  const wanted = wordsOf(q).split(" ").filter(Boolean);
  const found = [[], []];
  for (const row of rows) {
    const fits = (!status || row.dataset.status.includes(status)) && (!tag || JSON.parse(row.dataset.tags).includes(tag));
    if (fits) found[rank(row, wanted)]?.push(row);
  }
  byId("rows").replaceChildren(...found.flat());
  const [named, other] = found.map((group) => group.length);
  byId("showing").value = `${named + other} of ${rows.length} cases` + (other ? `: ${named} by name, then ${other} by their text` : "");
}

function show() {
  const view = parse(location.hash);
  for (const field of filters) {
    const wanted = view.get(field.id) ?? "";
    if (field.value !== wanted) field.value = wanted;
  }
  filter();
  // An older report may have kept an answer that this one has not. Its run is the next best thing.
  const panel = panels.get(panelKey(view)) ?? panels.get(JSON.stringify([null, view.get("run")]));
  byId("lost").hidden = Boolean(panel) || !(view.has("case") || view.has("run"));
  for (const other of all("dialog[open]")) if (other !== panel) other.close();
  if (panel && !panel.open) {
    panel.tabIndex = -1;
    panel.showModal();
    panel.focus();
  }
}

// Go to a link's address, keeping the filters unless it sets its own.
function go(hash, replace) {
  const own = filters.some((field) => parse(hash).has(field.id));
  const kept = new URLSearchParams(filters.filter((field) => field.value && !own).map((field) => [field.id, field.value]));
  history[replace ? "replaceState" : "pushState"](null, "", "#" + [hash.slice(1), `${kept}`].filter(Boolean).join("&"));
  show();
}

const section = (hash) => all("section").find((each) => parse(hash).has(each.id));

document.addEventListener("click", (event) => {
  const { target, clientX } = event;
  let link = target.closest("a");
  if (!link && target.closest(".strip")) {
    const cell = document.querySelector(".columns a");
    link = all(".columns a")[Math.floor((cell.getBoundingClientRect().right - clientX) / cell.offsetWidth)];
  }
  if (target.matches("dialog") && clientX < target.getBoundingClientRect().left) return go("#");
  if (!link?.getAttribute("href").startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.matches(".close")) return go("#");
  go(link.hash, Boolean(link.rel));
  const place = section(link.hash);
  if (place) Object.assign(place, { tabIndex: -1 }).focus();
  place?.scrollIntoView();
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  const panel = document.querySelector("dialog[open]");
  const way = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  if (panel && event.key === "Escape") go("#");
  else if (panel && way) panel.querySelector(`[rel=${way}]`)?.click();
  else if (!panel && event.key === "/") filters[0].focus();
  else return;
  event.preventDefault();
});

for (const chart of all(".chart")) {
  const [plot, cursor, caption, line] = [".plot", ".cursor", "figcaption", ".line"].map((part) => chart.querySelector(part));
  const links = all("li a", chart).reverse();
  let at = links.length - 1;
  const pick = (number) => {
    at = Math.max(0, Math.min(links.length - 1, number));
    cursor.hidden = false;
    cursor.style.left = `${line.points[at].x}%`;
    caption.replaceChildren(links[at].cloneNode(true));
  };
  // The nearest point within reach, so that a finger finds one dip among a year of runs. Else the run at that place.
  const aim = (event) => {
    const box = plot.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const gaps = [...line.points].map((point) => Math.hypot((point.x * box.width) / 100 - x, (point.y * box.height) / 100 - y));
    const least = Math.min(...gaps);
    pick(least < (event.pointerType === "touch" ? 24 : 8) ? gaps.indexOf(least) : Math.floor((x / box.width) * links.length));
  };
  plot.addEventListener("pointermove", aim);
  plot.addEventListener("pointerdown", aim);
  plot.addEventListener("click", () => go(links[at].hash));
  plot.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 7, PageDown: at + 7, Home: 0, End: Infinity }[event.key];
    if (event.altKey || (next === undefined && event.key !== "Enter")) return;
    event.preventDefault();
    next === undefined ? go(links[at].hash) : pick(next);
  });
}

// A timer that has stopped writes no new page, so the age is worked out again when this one is read.
const old = byId("old");
const hours = Math.floor((Date.now() - Date.parse(old?.dataset.began)) / 3600e3);
if (hours >= old?.dataset.hours) {
  old.hidden = false;
  old.querySelector("b").textContent = hours < 48 ? `${hours} hours` : `${Math.floor(hours / 24)} days`;
}

document.documentElement.className = "scripted";
document.querySelector(".filters").hidden = false;
for (const field of filters) field.addEventListener("input", () => go("#cases", field.type === "search" && parse(location.hash).has("q")));
for (const panel of panels.values()) panel.addEventListener("cancel", () => go("#"));
window.addEventListener("popstate", show);
show();
if (!scrollY) (filters.some((field) => field.value) ? byId("cases") : section(location.hash))?.scrollIntoView();
