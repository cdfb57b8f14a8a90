site_name: Modified Causal Forest
theme: readthedocs
validation:
  anchors: warn
nav:
  - Getting started: index.md
  - terms.md
  - How to:
      - effects.md
      - study-data.md
      - confounding.md
      - outcomes.md
      - doses.md
      - versions.md
      - instruments.md
      - panels.md
      - heterogeneity.md
      - test-set.md
      - toolbox.md
      - policy.md
      - presenting.md
      - saving.md
      - running.md
  - Explanation:
      - method.md
      - limits.md
      - benchmarks.md
      - architecture.md
  - Reference:
      - keywords.md
      - reference.md
      - code.md
      - format.md
      - troubleshooting.md
      - other-packages.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            filters: ["!^_", "!^study$", "!^choose$", "!^(sheet|unit|in_units)$"]
