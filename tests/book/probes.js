/* What the tests of the site ask of a page. */

/* By query, the pages that Sphinx's own search lists first. It saves loading a page for each. */
window.firstThree = (queries) =>
  Object.fromEntries(queries.map((query) => {
    history.replaceState(null, "", "?q=" + encodeURIComponent(query));
    const results = Search._performSearch(...Search._parseQuery(query));
    return [query, results.slice(-3).map(([page]) => page)];
  }));

/* Each download of a table, with the texts of the rows of the table above it. */
window.tablesAndDownloads = () => {
  const found = [];
  let rows;
  for (const each of document.querySelectorAll('article table, a.download[href$="-table.csv"]')) {
    if (each.tagName != "TABLE") found.push([each.getAttribute("href"), rows]);
    else if (each.checkVisibility()) {
      rows = [...each.querySelectorAll("tbody tr:not(.relin-group)")].map((row) => [...row.cells].map((cell) => cell.textContent));
    }
  }
  return found;
};

/* The ratio of contrast of each text that shows, as WCAG defines it. */
window.contrasts = () => {
  const over = (colour, below) => {
    const [r, g, b, alpha = 1] = colour.match(/[\d.]+/g).map(Number);
    return [r, g, b].map((value, n) => alpha * value + (1 - alpha) * below[n]);
  };
  const ground = (e) =>
    e ? over(getComputedStyle(e).backgroundColor, ground(e.parentElement)) : [255, 255, 255];
  const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  const light = (rgb) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, n) => sum + weight * linear(rgb[n] / 255), 0.05);
  const found = {};
  for (const e of document.querySelectorAll("body *")) {
    const text = [...e.childNodes].filter((n) => n.nodeType == 3).map((n) => n.data).join("").trim();
    const shows = e.checkVisibility({ opacityProperty: true, visibilityProperty: true });
    if (shows && (text || e.matches("input, select"))) {
      const both = [light(over(getComputedStyle(e).color, ground(e))), light(ground(e))];
      const name = `${e.tagName}.${e.className} ${text.slice(0, 20)}`;
      found[name] = Math.min(found[name] ?? 21, Math.max(...both) / Math.min(...both));
    }
  }
  return found;
};

/* All that a button of the header can change. */
window.whatShows = () => [
  document.documentElement.dataset.mode,
  document.querySelectorAll("dialog[open]").length,
  document.querySelector(".bd-article-container").getBoundingClientRect().left,
];

/* A point at the foot of the screen that the open dialog does not cover. */
window.outsideTheDialog = () => {
  const { left } = document.querySelector("dialog[open]").getBoundingClientRect();
  return [left > 10 ? 5 : innerWidth - 20, innerHeight - 5];
};
