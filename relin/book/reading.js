/* Say when a table hides columns, let recorded output keep its columns while its prose wraps, and
   link a table's relations to their pages. */
addEventListener("load", () => {
  const hint = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (!target.previousElementSibling?.matches(".relin-hint")) {
        target.insertAdjacentHTML("beforebegin", '<p class="relin-hint">Scroll sideways for more →</p>');
      }
      target.previousElementSibling.hidden = target.scrollWidth <= target.clientWidth + 1;
    }
  });
  const watch = (selector) => document.querySelectorAll(selector).forEach((box) => hint.observe(box));

  const pages = [...document.querySelectorAll(".bd-sidebar-primary .toctree-l2 > a:not(.current)")];
  for (const name of document.querySelectorAll(".relin-table tbody th")) {
    const page = pages.find((link) => link.textContent.trim() == name.textContent.trim());
    if (page) name.replaceChildren(Object.assign(document.createElement("a"), { href: page.href, textContent: name.textContent }));
  }
  for (const output of document.querySelectorAll(".highlight-text pre")) {
    const lines = output.textContent.trimEnd().split("\n").map((line) => {
      const span = Object.assign(document.createElement("span"), { textContent: line + "\n" });
      span.style.cssText = `display: block; white-space: ${/\S {2,}\S/.test(line) ? "pre" : "pre-wrap"}`;
      return span;
    });
    output.replaceChildren(...lines);
  }
  watch(".relin-table > div, .text_html > div:has(> .dataframe), .pst-scrollable-table-container, .highlight-text pre");
  /* The explorer is drawn later. */
  const explorer = document.getElementById("relin-explorer");
  const later = () => watch("#relin-explorer .dt-layout-table > div");
  if (explorer) later(), new MutationObserver(later).observe(explorer, { childList: true, subtree: true });
});
