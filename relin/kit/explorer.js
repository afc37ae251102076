/* itables takes no initComplete, so this waits for the end of the first drawing. */
function whenDrawn(table, menuColumns, members, membersOfRow) {
  const node = table.table().node();
  if (node.dataset.followsAddress) return;
  node.dataset.followsAddress = true;
  const sets = members.map((words) => new Set(words.flatMap((word) => plain(word).split(" "))));
  table.ready(() => followAddress(table, menuColumns, membersOfRow.map((n) => sets[n])));
}

/* Lower case, with any dash or slash as a space. */
function plain(text) {
  return text.toLowerCase().replace(/[-‐‑–—−_/]/g, " ");
}

/* Gives a DataTable a search box and menus, and keeps its state in the page's address. */
function followAddress(table, menuColumns, members) {
  const address = new URLSearchParams(location.search);
  const box = Object.assign(document.createElement("div"), { className: "relin-filters" });
  const textOf = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;
  const rows = table.rows({ order: "index" }).data().toArray().map((row) => row.map(textOf));
  const fields = { q: Object.assign(document.createElement("input"), { type: "search" }) };

  fields.q.placeholder = "Search";
  fields.q.value = address.get("q") || "";
  fields.q.setAttribute("aria-label", "Search the table");
  /* Each row's text, and the same without hyphens, so that GPT2 finds GPT-2. */
  const texts = rows.map((row) => row.join(" ")).map((text) => plain(`${text} ${text.replaceAll("-", "")}`));
  const stem = (word) => word.replace(/(?<=\w{3})s$/, "");
  const named = new Set(texts.flatMap((text) => text.split(/\s+/).map(stem)));
  table.search.fixed("q", (_, __, row) => {
    const finds = (word) => texts[row].includes(stem(word)) || (!named.has(stem(word)) && members[row].has(word));
    return plain(fields.q.value).split(/\s+/).every(finds);
  });

  for (const [name, { column, unions }] of Object.entries(menuColumns)) {
    const menu = (fields[name] = document.createElement("select"));
    const values = [...new Set(rows.map((row) => row[column]))];
    const isOffered = ([, members]) => members.some((member) => values.includes(member));
    const choices = new Map([...Object.entries(unions).filter(isOffered), ...values.map((v) => [v, [v]])]);
    menu.setAttribute("aria-label", name);
    menu.add(new Option("any " + name, ""));
    for (const choice of choices.keys()) menu.add(new Option(choice, choice));
    menu.value = choices.has(address.get(name)) ? address.get(name) : "";
    table.search.fixed(name, (_, __, row) => !menu.value || choices.get(menu.value).includes(rows[row][column]));
  }
  box.append(...Object.values(fields));
  box.addEventListener("input", () => table.draw());
  table.table().container().prepend(box);

  const [, column, direction] = (address.get("sort") || "").match(/^(\d+)\.(asc|desc)$/) || [];
  if (column < rows[0].length) table.order([Number(column), direction]);
  table.draw();

  table.on("draw", () => {
    const [column, direction] = table.order()[0] || [];
    const state = Object.entries(fields).map(([name, field]) => [name, field.value]);
    state.push(["sort", direction ? `${column}.${direction}` : ""]);
    const query = new URLSearchParams(state.filter(([, value]) => value));
    history.replaceState(null, "", location.pathname + (query.size ? "?" + query : ""));
  });
}
