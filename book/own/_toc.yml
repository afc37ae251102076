format: jb-book
root: index
parts:
  - caption: Findings
    chapters:
      - {file: generated/verdicts, title: The verdicts}
      - {file: generated/explorer, title: Look up a relation}
      - {file: generated/comparison, title: The models compared}
      - {file: generated/maps, title: Does a decoder use a map}
      - {file: generated/provenance, title: Provenance}
  - caption: Manual
    chapters:
      - {file: glossary, title: Glossary}
      - {file: diagnose, title: How a verdict is reached}
      - {file: measures, title: Every measure}
      - {file: lre, title: Linear maps in a decoder}
      - {file: results, title: The columns of the downloads}
      - {file: references, title: References}
