# The notebook runs that `relin book` makes, the first alone. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, lead: Markdown, intro: Markdown, print: true}
#
# All keys are optional: `my_analysis:` runs notebooks/my_analysis.ipynb as it is. A run that
# _toc.yml does not place goes at the end of the book. Parameters here override `relin book -p`.
# `lead` stands above the page's finding and `intro` below it. Two notebooks run at a time, so
# those that need the scores of table1 start after it has ended, and some short ones come last.
verdicts:
  parameters: {by_layer: false}
  intro: >-
    {doc}`Each relation has a page <explorer>` with its evidence, and {doc}`another chapter <trust>`
    tests the verdict where the answer is known.
table1:
  print: true
trust:
  parameters: {source: extended-bats, models: []}
lre:
  parameters: {source: extended-bats}
readings:
causes:
try:
languages:
  parameters: {source: languages, models: []}
benchmark:
  parameters: {source: hernandez, models: []}
shared:
  parameters: {source: hernandez, models: []}
explorer:
  parameters: {by_layer: false}
controls:
extension:
  parameters: {relations: []}
method:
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
