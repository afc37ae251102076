/* itables takes no initComplete, so this waits for the end of the first drawing. */
function whenDrawn(table, menuColumns) {
  const node = table.table().node();
  if (node.dataset.followsAddress) return;
  node.dataset.followsAddress = true;
  table.ready(() => followAddress(table, menuColumns));
}

/* Gives a DataTable a menu for some columns, and keeps its state in the page's address. */
function followAddress(table, menuColumns) {
  const address = new URLSearchParams(location.search);
  const container = table.table().container();
  const box = container.querySelector(".dt-search");
  const menus = {};

  for (const [name, column] of Object.entries(menuColumns)) {
    const menu = (menus[name] = document.createElement("select"));
    const shown = table.column(column).nodes().map((cell) => cell.textContent).toArray();
    menu.setAttribute("aria-label", name);
    menu.add(new Option("any " + name, ""));
    new Set(shown).forEach((value) => menu.add(new Option(value, value)));
    menu.value = shown.includes(address.get(name)) ? address.get(name) : "";
    table.search.fixed(name, (_, __, row) => !menu.value || shown[row] === menu.value);
    menu.addEventListener("change", () => table.draw());
    box.append(menu);
  }

  const [column, direction] = (address.get("sort") || "").split(".");
  if (table.columns().indexes().toArray().includes(parseInt(column))) {
    table.order([parseInt(column), direction === "desc" ? "desc" : "asc"]);
  }
  table.search(address.get("q") || "").draw();

  table.on("draw", () => {
    const state = { q: table.search(), sort: (table.order()[0] || []).slice(0, 2).join(".") };
    for (const [name, menu] of Object.entries(menus)) state[name] = menu.value;
    const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
    history.replaceState(null, "", location.pathname + (query.size ? "?" + query : ""));
  });
}
