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
table1:
  print: true
trust:
  parameters: {source: extended-bats, models: []}
lre:
  parameters: {source: extended-bats}
controls:
readings:
explorer:
  parameters: {by_layer: false}
causes:
scorecard:
  parameters: {source: extended-bats}
  intro: >-
    {doc}`Another chapter <controls>` shows why noise does so well.
extension:
  parameters: {relations: []}
method:
try:
languages:
  parameters: {source: languages, models: []}
benchmark:
  parameters: {source: hernandez, models: []}
shared:
  parameters: {source: hernandez, models: []}
speed:
provenance:
  intro: |
    ```{index} ! revision, ! checksum
    ```
    Whatever a page marks as recorded is read from `data/results`, or for timings from `data/benchmarks.csv`. A build does not repeat it.
    Each run's main file names its models and pairs.
