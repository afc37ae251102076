# The notebook runs that `relin book` makes, the first alone. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, intro: Markdown, print: true}
#
# All four keys are optional: `my_analysis:` runs notebooks/my_analysis.ipynb as it is. A run that
# _toc.yml does not place goes at the end of the book. Parameters here override `relin book -p`.
table1: {print: true}
method:
structure:
part-whole:
  notebook: case_study
  parameters: {source: extended-bats, relation: L06}
  intro: >-
    The paper gives part–whole as its example of a many-to-many relation that is hard to encode, with
    an error above 1. In BATS the whole is the head, and its parts are the tails.
antonyms:
  notebook: case_study
  parameters: {source: extended-bats, relation: L10}
  intro: >-
    The paper sets binary antonyms against part–whole: they have fewer many-to-many pairs, and it
    finds a lower error.
country-language:
  notebook: case_study
  parameters: {source: extended-bats, relation: E02, head: india}
  intro: >-
    The paper finds India – Hindi and India – Malayalam more linearly encoded than India – English,
    and puts it down to how exclusive each association is.
thing-colour:
  notebook: case_study
  parameters: {source: extended-bats, relation: E09, head: banana}
  intro: >-
    The paper finds higher errors for pairs that depend on context, such as banana – green, since a
    banana can also be yellow.
extension:
  parameters: {relations: []}
controls:
heldout:
layers:
  parameters: {source: extended-bats}
agreement:
sentences:
  notebook: score
  parameters: {source: sentences}
  intro: >-
    The paper defines its measure for sentences too, and tries only words. relin ships three small,
    model-labelled relations under the name `sentences`: a word and its definition, an active sentence
    and its passive, and a statement and its negation. Each is one-to-one. The last two keep nearly
    all their words, so similarity alone can solve them.
explorer:
speed:
provenance:
