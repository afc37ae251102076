format: jb-book
root: index
parts:
  - caption: Start here
    chapters:
      - {file: limits, title: What it cannot show}
      - {file: generated/try, title: Try your own pairs}
  - caption: The answer
    chapters:
      - {file: generated/verdicts, title: Which relations are linear}
      - {file: generated/explorer, title: Look up a relation}
      - {file: generated/trust, title: Can the verdict be trusted}
      - {file: generated/causes, title: "The model, the data or the rule?"}
      - {file: generated/languages, title: Other languages}
  - caption: Inside a decoder
    chapters:
      - {file: generated/lre, title: Does the model use the map}
      - {file: generated/benchmark, title: The benchmark of Hernandez et al.}
      - {file: generated/shared, title: Is it this relation’s map}
      - {file: generated/readings, title: Where the model puts the answer}
  - caption: The paper
    chapters:
      - {file: generated/scorecard, title: Scorecard}
      - {file: generated/method, title: Its method}
      - {file: generated/table1, title: Table 1}
      - {file: generated/controls, title: What its error measures}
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
      - {file: glossary, title: Glossary}
      - {file: diagnose, title: How a verdict is reached}
      - {file: measures, title: Every measure}
      - {file: lre, title: Linear maps in a decoder}
      - {file: solver, title: How the error is solved}
      - {file: parameters, title: Notebook parameters}
      - {file: api, title: Python API}
      - {file: cli, title: Command line}
      - {file: generated/speed, title: Speed}
      - {file: generated/provenance, title: Provenance}
      - {file: references, title: Citing and references}
