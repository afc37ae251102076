/* Puts an interactive figure in the place of each that `relin.kit.show_guesses` made.
   Until Plotly has loaded, and where scripts are off, the static figure stays. */
(() => {
  const boxes = document.querySelectorAll(".relin-guesses");
  if (!boxes.length) return;
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const src = new URL("plotly.min.js", document.currentScript.src);
  document.head.append(make("script", { src, onload: () => boxes.forEach(start) }));

  /* Plotly reads some tags in a text. */
  const asText = (word) => word.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
  const along = (points) => ({ x: points.map((at) => at?.[0]), y: points.map((at) => at?.[1]) });
  const ROLES = ["head", "tail", "guess"];
  const PAD = 0.12; /* The points lie between 0 and 1, and the axes fill the box. */
  const HINT = "Tap or point at a dot to read its words, or use the arrow keys on the figure.";

  function arrows(guesses, right, width, opacity) {
    const own = guesses.filter((guess) => guess.right == right);
    const color = right ? "#009E73" : "#D55E00";
    return {
      ...along(own.flatMap((guess) => [guess.head_at, guess.guess_at, null])),
      mode: "lines+markers",
      line: { color, width, dash: right ? "solid" : "5px,3px" },
      marker: {
        color, symbol: "arrow", angleref: "previous", standoff: 3, opacity: 1, line: { width: 0 },
        size: own.flatMap(() => [0, 9 + width, 0]),
      },
      opacity,
    };
  }

  function draw(plot, { guesses, labels }, chosen) {
    const dots = (role, symbol, color) => ({
      ...along(guesses.map((guess) => guess[`${role}_at`])),
      mode: "markers",
      marker: { symbol, color, size: 8 },
    });
    const traces = [dots("head", "circle", "#2B8CCB"), dots("tail", "square", "#808080")];
    traces.push(...[true, false].map((right) => arrows(guesses, right, 1.2, chosen ? 0.3 : 0.9)));
    if (chosen) {
      traces.push(arrows([chosen], chosen.right, 3, 1));
      labels = ROLES.slice(0, chosen.right ? 2 : 3).map((role) => [chosen[role], ...chosen[`${role}_at`]]);
    }
    const lowest = chosen && Math.min(...labels.map(([, , y]) => y));
    const annotations = labels.map(([word, x, y]) => ({
      text: asText(word), x, y, yshift: y === lowest ? -14 : 14, showarrow: false, borderpad: 0,
    }));
    const axis = () => ({ range: [-PAD, 1 + PAD], visible: false });
    const layout = {
      xaxis: axis(), yaxis: axis(), annotations, showlegend: false, font: { size: 13 },
      margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    };
    Plotly.react(plot, traces, layout, { staticPlot: true, responsive: true, typesetMath: false });
  }

  function start(box, number) {
    const cases = JSON.parse(box.dataset.cases);
    const choices = make("div", { className: "relin-choices", role: "radiogroup", ariaLabel: "What to show" });
    const score = make("p", { className: "relin-score" });
    const plot = make("div", { className: "relin-plot", tabIndex: 0, role: "application", ariaLabel: HINT });
    const words = make("p", { className: "relin-words", role: "status" });
    const key = make("p", { className: "relin-key" });
    key.append(...["head", "tail", "right answer", "wrong answer"].map((textContent) => make("span", { textContent })));
    let shown, place;

    function show(which, next = -1) {
      if (which == shown && next == place) return;
      [shown, place] = [which, next];
      const guess = shown.guesses[place];
      score.textContent = `${shown.title}. ${shown.score}`;
      words.textContent = !guess ? HINT
        : `${guess.head} → ${guess.guess}: ${guess.right ? "right" : `wrong. The list has ${guess.tail}`}.`;
      draw(plot, shown, guess);
    }

    /* The guess with a word nearest to a finger or the mouse. A finger need not be exact. */
    function point(event) {
      const area = plot.getBoundingClientRect();
      const share = (value) => (value + PAD) / (1 + 2 * PAD);
      const far = ([x, y]) =>
        Math.hypot(area.left + share(x) * area.width - event.clientX, area.bottom - share(y) * area.height - event.clientY);
      const gaps = shown.guesses.map((guess) => Math.min(...ROLES.map((role) => far(guess[`${role}_at`]))));
      show(shown, Math.min(...gaps) < 40 ? gaps.indexOf(Math.min(...gaps)) : -1);
    }

    cases.forEach((each, n) => {
      const radio = make("input", { type: "radio", name: `guesses-${number}`, checked: !n, onchange: () => show(each) });
      choices.appendChild(make("label")).append(radio, each.choice);
    });
    plot.onclick = plot.onmousemove = point;
    plot.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      const count = shown.guesses.length;
      if (event.key == "Escape") show(shown);
      if (!step || !count) return;
      event.preventDefault();
      event.stopPropagation(); /* The theme would turn the page. */
      show(shown, place < 0 ? 0 : (place + step + count) % count);
    };
    box.append(...(cases.length > 1 ? [choices] : []), score, plot, key, words);
    show(cases[0]);
    const follows = (figure) => box.compareDocumentPosition(figure) & Node.DOCUMENT_POSITION_FOLLOWING;
    [...document.querySelectorAll("figure")].find(follows).classList.add("relin-replaced");
  }
})();
