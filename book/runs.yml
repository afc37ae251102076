# The notebook runs that `relin book` makes, the first alone. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, lead: Markdown, intro: Markdown, print: true}
#
# All keys are optional: `my_analysis:` runs notebooks/my_analysis.ipynb as it is. A run that
# _toc.yml does not place goes at the end of the book. Parameters here override `relin book -p`.
# `lead` stands above the page's finding and `intro` below it. Two notebooks run at a time, so
# those that need the same scores are kept apart, and the short ones come last.
verdicts:
  parameters: {by_layer: false}
  intro: >-
    {doc}`Each relation has a page <explorer>` with its evidence, and {doc}`another chapter <trust>`
    tests the verdict where the answer is known.
trust:
  parameters: {source: extended-bats, models: []}
table1:
  print: true
lre:
  parameters: {source: extended-bats}
readings:
causes:
heldout:
controls:
scorecard:
  parameters: {source: extended-bats}
  intro: >-
    {doc}`Another chapter <controls>` shows why noise does so well.
agreement:
explorer:
  parameters: {by_layer: false}
extension:
  parameters: {relations: []}
sentences:
  notebook: score
  parameters: {source: "relin:sentence-sets"}
  intro: >-
    The paper defines its measure for sentences too, and tries only words. relin ships three
    model-labelled, one-to-one relations under the name `sentence-sets`: a word and its definition, an
    active sentence and its passive, and a statement and its negation. They come in small sets with
    the same words in other roles, such as "The dog chased the cat" and "The cat chased the dog", so
    shared words cannot pick the right partner. Shared words do still tell a set from the others, and
    that is most of an AUC. So being above chance says little here: read each score beside spelling.
method:
structure:
  lead: >-
    **The paper's claim.** {glue:text}`scorecard.ipynb::one-to-one:s` That takes one-to-one to the letter.
    The shapes below allow some exceptions, so their means differ.
part-whole:
  notebook: case_study
  parameters: {source: extended-bats, relation: L06}
  lead: "**The paper's claim.** {glue:text}`scorecard.ipynb::part-whole:s`"
  intro: >-
    Part–whole is the paper's example of a relation that is hard to encode, since a whole has many parts
    and a part belongs to many wholes. In BATS the whole comes first, as in car – wheel.
    {doc}`The scorecard <scorecard>` has the test.
antonyms:
  notebook: case_study
  parameters: {source: extended-bats, relation: L10, against: L06}
  lead: "**The paper's claim.** {glue:text}`scorecard.ipynb::antonyms:s`"
  intro: >-
    Binary antonyms are pairs such as before – after. The paper puts their lower error down to having
    fewer words with many partners. {doc}`The scorecard <scorecard>` has the test.
country-language:
  notebook: case_study
  parameters: {source: extended-bats, relation: E02, head: india}
  lead: >-
    **The paper's claims.** {glue:text}`scorecard.ipynb::hindi:s`
    {glue:text}`scorecard.ipynb::malayalam:s`
  intro: >-
    The paper puts that order down to how exclusive each language is to India. A table below sets India's
    pairs beside noise. {doc}`The scorecard <scorecard>` has the test.
thing-colour:
  notebook: case_study
  parameters: {source: extended-bats, relation: E09, head: banana}
  lead: >-
    **The paper's claims.** {glue:text}`scorecard.ipynb::banana:s`
    {glue:text}`scorecard.ipynb::colours:s`
  intro: >-
    The paper reasons that a pair such as banana – green depends on context, since a banana can also be
    yellow. {doc}`The scorecard <scorecard>` has the test.
languages:
  parameters: {source: languages, models: []}
speed:
provenance:
  intro: >-
    Whatever a page marks as recorded is read from `data/results`, and a build does not repeat it. Those files name their own
    models and pairs.
