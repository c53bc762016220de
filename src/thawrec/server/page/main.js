// Wires the controls to the views. The address's fragment holds the view and the user, so both can be linked to.

import { call } from "./api.js";
import { byId, make } from "./parts.js";
import { showDraft, showSearch, showUser, showVisitor, userAddress } from "./views.js";

const PAUSE = 250; // milliseconds without typing
const VIEWS = { user: [showUser], search: [showSearch, showVisitor], draft: [showDraft] };
const page = { model: null, filters: {}, user: "", picked: [] };
let someUsers = [];

function show() {
  if (!page.model) return;
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.hasOwn(VIEWS, address.get("view")) ? address.get("view") : "user";
  byId("user").value = page.user = address.get("user") ?? page.user;
  page.filters = { domain: byId("domain").value || null, new_only: byId("new-only").checked };
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.view === view ? "page" : null;
    byId(`${link.dataset.view}-view`).hidden = link.dataset.view !== view;
  }
  for (const part of VIEWS[view]) part(page);
}

function whenTyped(id, act) {
  let timer;
  byId(id).oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(act, PAUSE);
  };
}

function whenSubmitted(id, act) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

async function suggestUsers() {
  const { users } = await call("users", { text: byId("user").value }).catch(() => ({ users: [] }));
  byId("user-ids").replaceChildren(...users.map((value) => make("option", { value })));
}

function describeModel({ model, variant, users, interactions, domains, fitted, options }) {
  const total = (name) => Object.values(domains).reduce((sum, counts) => sum + counts[name], 0).toLocaleString();
  byId("about").textContent = [
    `${variant || model} model`,
    `${users.toLocaleString()} users`,
    `${total("items")} items (${total("new")} new)`,
    `${interactions.toLocaleString()} interactions`,
    `fitted ${new Date(fitted).toLocaleDateString([], { dateStyle: "medium" })}`,
  ].join(" · ");
  if (options.target) byId("domain").replaceChildren(); // a request without a domain gets the target, not any
  byId("domain").append(...Object.keys(domains).map((value) => make("option", { value }, value)));
  byId("domain").value = options.target ?? "";
  byId("domain").hidden = Object.keys(domains).length < 2;
}

async function start() {
  try {
    [page.model, { users: someUsers }] = await Promise.all([call("info"), call("users", { k: 1000 })]);
  } catch (error) {
    byId("unlock").hidden = error.status !== 401;
    byId("wrong-token").hidden = !sessionStorage.getItem("token");
    byId("unreachable").hidden = error.status === 401;
    byId("unreachable").textContent = error.message;
    return;
  }
  byId("unlock").hidden = byId("unreachable").hidden = true;
  document.querySelector("main").hidden = false;
  page.user = someUsers[0] ?? "";
  describeModel(page.model);
  show();
}

function goToUser(user) {
  if (location.hash === userAddress(user)) show();
  else location.hash = userAddress(user);
}

window.onhashchange = byId("domain").onchange = byId("new-only").onchange = show;
byId("shuffle").onclick = () => goToUser(someUsers[Math.floor(Math.random() * someUsers.length)] ?? "");
whenSubmitted("user-form", () => goToUser(byId("user").value));
whenSubmitted("search-form", () => showSearch(page));
whenSubmitted("unlock", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  start();
});
whenTyped("user", suggestUsers);
whenTyped("query", () => showSearch(page));
whenTyped("draft", () => showDraft(page));
start();
