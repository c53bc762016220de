// Calls to the server. Addresses are relative, so the page also works under a proxy's prefix.

export async function call(route, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${route}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server doesn't answer.");
  });
  const content = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status });
  return content;
}

export const reference = ({ item, domain }) => ({ item, domain });
export const keyOf = ({ item, domain }) => JSON.stringify([domain, item]);

// The rows, each with its item's title and columns.
export async function described(rows) {
  if (!rows.length) return [];
  const { items } = await call("describe", { items: rows.map(reference) });
  return rows.map((row, place) => ({ ...row, ...items[place], title: items[place].title || row.item }));
}

// A list for `who`, which has a user or a history, with each row's reasons.
export async function recommended(who, filters) {
  const { items } = await call("recommend", { ...who, ...filters });
  const explained = async (row) => {
    if (row.basis === "popularity") return { ...row, reasons: [] };
    const { reasons } = await call("explain", { ...who, item: reference(row), k: 2 });
    return { ...row, reasons: await described(reasons) };
  };
  return described(await Promise.all(items.map(explained)));
}
