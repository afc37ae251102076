# The notebook runs that `relin book` makes. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, intro: Markdown}
#
# Take a run out, and its page goes, with what points to it. To add one, copy a notebook into
# notebooks/ and list its name here. Paths are relative to the project's folder.
verdicts:
  notebook: findings
explorer:
  parameters: {verdict_only: [], exact_limit: 2000}
maps:
comparison:
provenance:
  parameters: {also: []}
