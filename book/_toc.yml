format: jb-book
root: index
parts:
  - caption: The answer
    chapters:
      - {file: generated/verdicts, title: Which relations are linear}
      - {file: generated/explorer, title: Look up a relation}
      - {file: generated/heldout, title: How far spelling goes}
      - {file: generated/trust, title: Can the verdict be trusted}
      - {file: generated/causes, title: "The model, the data or the rule?"}
      - {file: generated/lre, title: Does the model use the map}
      - {file: generated/readings, title: Where the model puts the answer}
      - {file: generated/languages, title: Other languages}
      - {file: glossary, title: Glossary}
  - caption: The paper
    chapters:
      - {file: generated/scorecard, title: Scorecard}
      - {file: generated/method, title: Its method}
      - {file: generated/table1, title: Table 1}
      - {file: generated/controls, title: What its error measures}
      - {file: generated/structure, title: The shape of a relation}
      - {file: generated/part-whole, title: Part–whole}
      - {file: generated/antonyms, title: Binary antonyms}
      - {file: generated/country-language, title: Country–language}
      - {file: generated/thing-colour, title: Thing–colour}
  - caption: More
    chapters:
      - {file: generated/agreement, title: Other measures}
      - {file: generated/sentences, title: Sentences}
      - {file: generated/extension, title: The data}
  - caption: Using relin
    chapters:
      - {file: howto, title: Your own pairs and models}
      - {file: states, title: Your own question about a model}
      - {file: fork, title: Your own book}
      - {file: inputs, title: Relation files}
      - {file: models, title: Models}
      - {file: vectors, title: Word vectors}
      - {file: large, title: Large models}
      - {file: results, title: Results and the cache}
  - caption: Reference
    chapters:
      - {file: diagnose, title: How a verdict is reached}
      - {file: measures, title: Every measure}
      - {file: lre, title: Linear maps in a decoder}
      - {file: solver, title: How the error is solved}
      - {file: parameters, title: Notebook parameters}
      - {file: api, title: Python API}
      - {file: cli, title: Command line}
      - {file: limits, title: Limits}
      - {file: generated/speed, title: Speed}
      - {file: generated/provenance, title: Provenance}
      - {file: references, title: Citing and references}
