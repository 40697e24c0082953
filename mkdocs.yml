site_name: jmlcc
site_description: Probabilistic multi-label classification on JAX
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Quick start: index.md
  - Worked examples:
      - example-text.md
      - pretrained.md
      - example-graph.md
      - study.md
  - Guide:
      - choosing.md
      - data.md
      - labels.md
      - guesses.md
      - rules.md
      - hierarchies.md
      - graphs.md
      - graph-networks.md
      - explanations.md
      - evaluation.md
      - audit.md
      - prediction-sets.md
      - plots.md
      - command-line.md
      - model-files.md
      - upkeep.md
      - serving.md
  - Research:
      - mathematics.md
      - extending.md
      - recurrent.md
      - dynamic.md
      - undirected.md
      - learned-dag.md
      - growth.md
      - networks.md
      - devices.md
      - code.md
  - Results:
      - results.md
      - results-structures.md
      - results-ideas.md
      - results-graphs.md
      - speed.md
  - api.md
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_unknown_params: false, warnings: false}
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
