format: jb-book
root: index
parts:
  - caption: The method
    chapters:
      - {file: generated/method, title: From three pairs to an LP}
      - {file: measures, title: Every measure}
      - {file: solver, title: How it is solved}
  - caption: The replication
    chapters:
      - {file: generated/table1, title: Table 1}
      - {file: generated/structure, title: The shape of a relation}
      - {file: generated/part-whole, title: Part–whole}
      - {file: generated/antonyms, title: Binary antonyms}
      - {file: generated/country-language, title: Country–language}
      - {file: generated/thing-colour, title: Thing–colour}
      - {file: generated/extension, title: The data}
  - caption: Beyond the paper
    chapters:
      - {file: generated/controls, title: What the error measures}
      - {file: generated/heldout, title: Unseen words}
      - {file: generated/layers, title: Layers and pooling}
      - {file: generated/agreement, title: Other measures}
      - {file: generated/sentences, title: Sentences}
      - {file: generated/explorer, title: Explorer}
  - caption: Using relin
    chapters:
      - {file: howto, title: Rerun and fork}
      - {file: inputs, title: Relation files}
      - {file: models, title: Models}
      - {file: vectors, title: Word vectors}
      - {file: results, title: Results and the cache}
      - {file: parameters, title: Notebook parameters}
      - {file: api, title: Python API}
      - {file: cli, title: Command line}
      - {file: limits, title: Limits}
      - {file: generated/speed, title: Speed}
      - {file: generated/provenance, title: Provenance}
      - {file: references, title: Citing and references}
