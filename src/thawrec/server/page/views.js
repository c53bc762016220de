// The three views. Each takes `page`: the model's info, the filters, and what has been typed and picked.

import { call, described, keyOf, recommended, reference } from "./api.js";
import { byId, chip, eventRow, fill, list, make, note, rankedRow, userRow } from "./parts.js";

const SHOWN_EVENTS = 50;
const NO_MATCH = "No item passes the filters.";

export const userAddress = (user) => `#${new URLSearchParams({ view: "user", user })}`;

export function showUser({ model, filters, user }) {
  fill("history", async () => {
    const { events, total } = await call("history", { user, domain: filters.domain, k: SHOWN_EVENTS });
    const rows = (await described(events.reverse())).map((event) => eventRow(event, model));
    const older = total > rows.length && note(`And ${(total - rows.length).toLocaleString()} earlier.`);
    return make("div", {}, list(rows, "The model doesn't know this user, so they get what is popular."), older);
  });
  fill("recommended", async () => {
    const rows = await recommended({ user }, filters);
    return list(rows.map((row) => rankedRow(row, model)), NO_MATCH);
  });
}

function setHistory(page, picked) {
  page.picked = picked;
  showVisitor(page);
}

const without = (page, row) => page.picked.filter((other) => keyOf(other) !== keyOf(row));
const picker = (page) => (row) => setHistory(page, [...without(page, row), row]);

export function showSearch(page) {
  const text = byId("query").value.trim();
  byId("found-heading").textContent = text ? "Results" : "Popular";
  fill("found", async () => {
    const { items } = await call(text ? "search" : "recommend", { ...page.filters, ...(text && { text }) });
    const rows = (await described(items)).map((row) => rankedRow({ ...row, basis: null }, page.model, picker(page)));
    return list(rows, "Nothing matches.");
  });
}

export function showVisitor(page) {
  const { picked } = page;
  byId("picked").replaceChildren(...picked.map((row) => chip(row, () => setHistory(page, without(page, row)))));
  byId("count").textContent = picked.length;
  byId("count").hidden = byId("clear").hidden = !picked.length;
  byId("clear").onclick = () => setHistory(page, []);
  fill("visitor", async () => {
    if (!picked.length) return note("Click a few items, and this list follows. Nothing is saved.");
    const rows = await recommended({ history: picked.map(reference) }, page.filters);
    return list(rows.map((row) => rankedRow(row, page.model, picker(page))), NO_MATCH);
  });
}

export function showDraft({ model, filters }) {
  const text = byId("draft").value.trim();
  fill("neighbours", async () => {
    if (!text) return note("Items like the draft appear here.");
    const { items } = await call("search", { ...filters, text });
    return list((await described(items)).map((row) => rankedRow(row, model)), "Nothing is like it.");
  });
  fill("audience", async () => {
    if (!text) return note("Users who would want it appear here.");
    const { users } = await call("audience", { text });
    const withLikes = async (row) => {
      const { events } = await call("history", { user: row.user, k: SHOWN_EVENTS });
      const likes = await described(events.filter((event) => event.weight > 0).slice(-3).reverse());
      return userRow(row, likes.map((like) => like.title), userAddress(row.user));
    };
    return list(await Promise.all(users.map(withLikes)), "Nobody's history points to it.");
  });
}
