# The notebook runs that `relin book` makes. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, lead: Markdown, intro: Markdown, print: true}
#
# All keys are optional: `my_analysis:` runs notebooks/my_analysis.ipynb as it is. A run that
# _toc.yml does not place goes at the end of the book. Parameters here override `relin book -p`.
# `lead` stands above the page's finding and `intro` below it.
#
# The first run fills the cache, and then two run at a time. So those that share scores stand apart
# (table1, controls, explorer), and short ones come last.
verdicts:
  parameters: {by_layer: false}
  intro: >-
    {doc}`Each relation has a page <explorer>` with its evidence, and {doc}`another chapter <trust>`
    tests the verdict where the answer is known.
table1:
  print: true
lre:
  parameters: {source: extended-bats}
readings:
controls:
causes:
extension:
  parameters: {relations: []}
explorer:
  parameters: {by_layer: false}
method:
trust:
  parameters: {source: extended-bats, models: [], seeds: 0, noise_seeds: 0}
try:
languages:
  parameters: {source: languages, models: []}
benchmark:
  parameters: {source: hernandez, models: []}
shared:
  parameters: {source: hernandez, models: []}
scorecard:
  parameters: {source: extended-bats}
  intro: >-
    {doc}`Another chapter <controls>` shows why noise does so well.
speed:
provenance:
  intro: |
    ```{index} ! revision, ! checksum
    ```
    Whatever a page marks as recorded is read from `data/results`, or for timings from `data/benchmarks.csv`. A build does not repeat it.
    Each run's main file names its models and pairs.
