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
  parameters: {source: sentence-sets}
  intro: >-
    The paper defines its measure for sentences too, and tries only words. relin ships three
    model-labelled, one-to-one relations under the name `sentence-sets`: a word and its definition, an
    active sentence and its passive, and a statement and its negation. They come in small sets with
    the same words in other roles, such as "The dog chased the cat" and "The cat chased the dog", so
    shared words cannot pick the right tail. Shared words do still tell a set from the others, and
    that is most of an AUC. Negating also keeps the order of words. So read each score beside the
    controls.
explorer:
speed:
provenance:
