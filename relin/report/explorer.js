// The explorer: a sortable, filterable table, and a panel for the chosen relation.
// Text only ever enters the page as text nodes.
(() => {
  const data = JSON.parse(document.getElementById("explorer-data").textContent);
  const measures = Object.keys(data.measures);
  const SVG = "http://www.w3.org/2000/svg";

  function make(tag, attributes = {}, ...children) {
    const drawn = ["svg", "line", "text"].includes(tag);
    const node = drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) node[name] = value;
      else node.setAttribute(name, value);
    }
    node.append(...children);
    return node;
  }
  const scrolling = (node) => make("div", { class: "scrolls", tabindex: 0 }, node);
  const grid = (header, rows) => make("table", {},
    make("thead", {}, make("tr", {}, ...header.map((text) => make("th", {}, text)))),
    make("tbody", {}, ...rows.map((row) => make("tr", {}, ...row.map((c) => make("td", {}, c))))));
  const spell = (score) => (!score ? "not run" : score[0] === null ? "–" : score[0].toFixed(3));
  const ranged = (score) => spell(score) + (score?.[1] != null && score[2] - score[1] >= 0.005
    ? ` [${score[1].toFixed(2)}, ${score[2].toFixed(2)}]` : "");

  const rows = data.relations.flatMap((relation) => data.models.map((model) => ({ relation, model })));
  const own = (measure) => ({ title: data.measures[measure], score: (r) => r.relation.scores[r.model][measure] });
  const noise = { title: "Noise’s error", score: (r) => r.relation.scores[data.noiseOf[r.model]]?.error };
  const columns = [
    { title: "Relation", key: (row) => row.relation.name.toLowerCase() },
    { title: "Model", key: (row) => row.model },
    ...[own("error"), noise, ...measures.slice(1).map(own)]
      .map((column) => ({ ...column, key: (row) => column.score(row)?.[0] ?? null })),
  ];
  let order = null;

  const choice = (id, label, values) => make("select", { id, "aria-label": label, onchange: draw },
    make("option", { value: "" }, `All ${label}`), ...values.map((v) => make("option", { value: v }, v)));
  const search = make("input", {
    id: "explorer-filter", type: "search", placeholder: "Filter relations",
    "aria-label": "Filter relations", oninput: draw,
  });
  const group = choice("explorer-group", "groups", [...new Set(data.relations.map((r) => r.group))]);
  const model = choice("explorer-model", "models", data.models);
  const headers = columns.map((column) => make("th", {}, make("button", {
    onclick: () => {
      order = { column, sign: order?.column === column ? -order.sign : 1 };
      draw();
    },
  }, column.title)));
  const body = make("tbody");
  const status = make("p", { role: "status" });
  const panel = make("section", { id: "explorer-detail" });

  function draw() {
    const shown = rows.filter((row) => row.relation.name.toLowerCase().includes(search.value.trim().toLowerCase())
      && ["", row.relation.group].includes(group.value) && ["", row.model].includes(model.value));
    if (order) {
      shown.sort((one, other) => {
        const [a, b] = [one, other].map(order.column.key);
        return (a === null) - (b === null) || order.sign * ((a > b) - (a < b)); // blanks go last
      });
    }
    headers.forEach((header, n) => header.setAttribute("aria-sort",
      order?.column !== columns[n] ? "none" : order.sign > 0 ? "ascending" : "descending"));
    body.replaceChildren(...shown.map((row) => make("tr", {},
      make("td", {}, make("button", {
        onclick: () => {
          choose(row.relation);
          panel.scrollIntoView();
        },
      }, row.relation.name)),
      make("td", {}, row.model),
      ...columns.slice(2).map((column) => make("td", {}, spell(column.score(row)))))));
    status.textContent = `${shown.length} of ${rows.length} rows. ${data.note}`;
  }

  // Heads on the left and tails on the right, with each connected part kept together.
  function graph(relation) {
    const parent = new Map();
    const root = (word) => {
      while (parent.has(word)) word = parent.get(word);
      return word;
    };
    for (const [head, tail] of relation.pairs) {
      const [a, b] = [root(`h${head}`), root(`t${tail}`)];
      if (a !== b) parent.set(b, a);
    }
    const pairs = relation.pairs.map((pair) => [...pair, root(`h${pair[0]}`)])
      .sort((a, b) => a[2].localeCompare(b[2]));
    const sides = [0, 1].map((n) => [...new Set(pairs.map((pair) => pair[n]))]);
    const height = 13 * Math.min(Math.max(...sides.map((side) => side.length)), 300) + 13;
    const places = sides.map((side) => new Map(side.map((w, n) => [w, ((n + 0.5) * height) / side.length])));
    const lines = pairs.map(([head, tail]) => make("line", {
      x1: 140, y1: places[0].get(head), x2: 340, y2: places[1].get(tail),
    }));
    const labels = sides.flatMap((side, n) => side
      .filter((_, i) => i % Math.ceil(side.length / 300) === 0)
      .map((word) => make("text", {
        x: n ? 345 : 135, y: places[n].get(word) + 4, "text-anchor": n ? "start" : "end",
      }, word)));
    const label = `Graph of ${relation.name}: ${sides[0].length} heads joined to ${sides[1].length} tails`;
    const thinned = sides.some((side) => side.length > 300) ? " Only some words are labelled." : "";
    return [
      make("p", {}, `${label}.${thinned}`),
      scrolling(make("svg", { viewBox: `0 0 480 ${height}`, role: "img", "aria-label": label }, ...lines, ...labels)),
    ];
  }

  function choose(relation) {
    const series = [...data.models, ...data.controls];
    const list = (pairs) => make("ul", {}, ...pairs.map(([pair, value]) => make("li", {}, `${pair} (${value.toFixed(2)})`)));
    panel.replaceChildren(
      make("h2", {}, relation.name),
      make("p", {}, `${relation.group}, ${relation.shape}. ${relation.pairs.length.toLocaleString("en")} related `
        + `and ${relation.unrelated.toLocaleString("en")} unrelated pairs, of which `
        + `${relation.entangled?.toLocaleString("en") ?? "an uncounted number"} are entangled. Brackets hold an AUC’s 95% interval, `
        + "an error’s bounds where they did not meet, and a control’s range over its draws."),
      scrolling(grid(["Measure", ...series],
        measures.map((m) => [data.measures[m], ...series.map((name) => ranged(relation.scores[name]?.[m]))]))),
      make("h3", {}, "Easiest and hardest pairs"),
      relation.extremes.length
        ? make("div", { class: "pairs" }, grid(["By", "Easiest", "Hardest"], relation.extremes.map((e) => [
          `${e.model}, ${data.measures[e.measure]}`, list(e.easiest), list(e.hardest)])))
        : make("p", {}, "All pairs score alike."),
      make("h3", {}, "Graph"),
      ...graph(relation),
    );
  }

  document.getElementById("explorer").append(
    make("div", { class: "filters" }, search, group, model),
    scrolling(make("table", { id: "explorer-table" }, make("thead", {}, make("tr", {}, ...headers)), body)),
    status, panel);
  draw();
  choose(data.relations.find((relation) => relation.entangled) ?? data.relations[0]);
})();
