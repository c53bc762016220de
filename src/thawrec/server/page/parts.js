// The pieces that views are made of. Strings only ever become text nodes, never markup.

import { keyOf } from "./api.js";

const BASES = { other_domains: "cross-domain", popularity: "popular" };
const MOST_FACTS = 3;
const MOST_WORDS = 3;
const LONGEST_FACT = 30;
const LONGEST_BLURB = 1000;

export const byId = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const styled = (tag, className, ...children) => make(tag, { className }, ...children);

export const note = (text) => styled("p", "empty", text);
export const list = (rows, otherwise) => (rows.length ? styled("ol", "rows", rows) : note(otherwise));

// Put what `build` makes into a box, unless a later call for that box has overtaken this one.
const latest = new WeakMap();
export async function fill(id, build) {
  const box = byId(id);
  latest.set(box, build);
  box.ariaBusy = "true";
  const content = await build().catch((error) => make("p", { className: "problem", role: "alert" }, error.message));
  if (latest.get(box) !== build) return;
  box.replaceChildren(content);
  box.ariaBusy = "false";
}

// An item's title, the rest of its text and its short columns. `model` is what /v1/info says.
function summary(row, model, ...more) {
  const text = model.options.text ?? [];
  const prose = [Array.isArray(text) || typeof text === "string" ? text : (text[row.domain] ?? [])].flat();
  const facts = Object.entries(row.columns)
    .filter(([name, value]) => !prose.includes(name) && value !== null && String(value).length <= LONGEST_FACT)
    .slice(0, MOST_FACTS)
    .map(([name, value]) => (typeof value === "string" ? value : `${name} ${value}`));
  const blurb = [...prose.slice(1).flatMap((name) => row.columns[name] ?? []), ...facts].join(" · ").slice(0, LONGEST_BLURB);
  const domains = Object.keys(model.domains);
  const domain = domains.length > 1 && styled("span", `tag domain-${domains.indexOf(row.domain) % 4}`, row.domain);
  const id = row.title !== row.item && make("small", {}, row.item);
  return styled(
    "span",
    "summary",
    styled("span", "line", make("b", { dir: "auto" }, row.title), domain, id),
    blurb && make("span", { className: "blurb", dir: "auto", title: blurb }, blurb),
    ...more,
  );
}

function reasons(row) {
  if (!row.reasons || row.basis === "popularity") return null;
  if (!row.reasons.length) return styled("span", "why", "No single item of the history stands out.");
  const words = [...new Set(row.reasons.flatMap((reason) => reason.words))].filter((word) => !/^[a-z\d]{1,2}$/.test(word));
  const titles = row.reasons.flatMap((reason, place) => [place ? " and " : "", make("bdi", {}, reason.title)]);
  const marks = words.slice(0, MOST_WORDS).map((word) => make("mark", {}, word));
  return styled("span", "why", styled("span", "", "Because of ", titles), marks);
}

function highlight(rows) {
  const keys = rows.map(keyOf);
  for (const element of document.querySelectorAll("[data-key]")) {
    element.classList.toggle("lit", keys.includes(element.dataset.key));
  }
}

function keyed(element, row) {
  element.dataset.key = keyOf(row);
  return element;
}

const score = (row) => styled("span", "aside", row.score?.toFixed(2), BASES[row.basis] && make("small", {}, BASES[row.basis]));

// A row of a list. Pointing at it lights up its reasons in the history; with `pick`, it is a button.
export function rankedRow(row, model, pick) {
  const content = [styled("span", "rank", row.rank), summary(row, model, reasons(row)), score(row)];
  const element = make(pick ? "button" : "div", { className: "row", onclick: pick && (() => pick(row)) }, content);
  element.onpointerenter = element.onfocus = () => highlight(row.reasons ?? []);
  element.onpointerleave = element.onblur = () => highlight([]);
  return make("li", {}, element);
}

export function eventRow(event, model) {
  const day = typeof event.time === "string" && new Date(event.time).toLocaleDateString([], { dateStyle: "medium" });
  const aside = styled("span", "aside", day, event.weight === 0 && make("small", {}, "not a like"));
  return make("li", {}, keyed(styled("div", "row", summary(event, model), aside), event));
}

export function userRow(row, titles, href) {
  const lately = titles.length > 0 && styled("span", "blurb", `Lately: ${titles.join(", ")}`);
  const about = styled("span", "summary", make("b", {}, row.user), lately);
  return make("li", {}, make("a", { className: "row", href }, styled("span", "rank", row.rank), about, score(row)));
}

export function chip(row, remove) {
  const button = make("button", { onclick: () => remove(row), ariaLabel: `Remove ${row.title}` }, make("bdi", {}, row.title), " ×");
  return make("li", {}, keyed(button, row));
}
