/* Sphinx's own weights for a search, and a bonus for a heading that holds the query as typed.
   A chapter's many own pages repeat its terms, so they count less unless they are named. */
var Scorer = {
  score: ([page, title, , , score]) => {
    const query = new URLSearchParams(location.search).get("q") || "";
    if (title.toLowerCase().includes(query.toLowerCase().trim())) return score + 10;
    return page.split("/").length > 2 ? score / 2 : score;
  },
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
