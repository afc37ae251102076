# The notebook runs that `relin book` makes. Each becomes the page generated/NAME.
#
#   NAME: {notebook: ..., parameters: {...}, intro: Markdown}
#
# Take a run out, and its page goes, with what points to it. To add one, copy a notebook into
# notebooks/ and list its name here. Paths are relative to the project's folder.
verdicts:
  notebook: findings
  seconds: 60
explorer:
  parameters: {verdict_only: [], exact_limit: 2000}
  seconds: 20
maps:
  seconds: 60
comparison:
  seconds: 10
provenance:
  parameters: {also: []}
  seconds: 5
