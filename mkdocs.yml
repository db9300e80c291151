# `make docs` builds site/. It loads nothing from other hosts, and opens straight from the disk.
site_name: ratexp
site_description: How much of a decision process survives when it is compressed into an explanation?
strict: true
use_directory_urls: false
hooks: [docs/hooks.py]
watch: [README.md, ratexp]
extra_css: [site.css, code.css]
extra_javascript: [search.js]
exclude_docs: |
  hooks.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - A figure for a paper: tutorial-figure.md
      - Deployed reasons: tutorial-reasons.md
      - A pretrained network: tutorial-network.md
  - Background:
      - Concepts: concepts.md
      - Glossary: glossary.md
  - How to:
      - Run experiments: running.md
      - Sweep: sweeps.md
      - Repeat a run: repeating.md
      - Work in Python: python.md
      - Browse runs in MLflow: mlflow.md
      - Study other networks: networks.md
      - Explain a CSV file: guide.md
      - Deploy reasons: deploying.md
      - Write a plugin: plugins.md
  - Reference:
      - Python API: api.md
      - API for plugins: api-plugins.md
      - Columns and metrics: columns.md
      - Theory: theory.md
      - Fitting mu: inference.md
      - Analyses: analyses.md
      - Data sets: data.md
      - Models: models.md
      - Reading tables: tables.md
      - Rules: rules.md
      - Reports: reports.md
      - The run folder: run-folder.md
  - Results:
      - The talk's claims: results.md
      - Rules against trees: rule-results.md
      - Calibration: calibration.md
  - Benchmarks:
      - Training: performance.md
      - Commands, analyses and rules: benchmarks.md
  - Contributing:
      - Development: development.md

theme:
  name: readthedocs
  highlightjs: false  # it would come from another host, so Pygments colours the code while the site is built
  navigation_depth: 3
  search_index_only: true  # the theme's own search needs a server, so docs/search.js replaces it

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's anchors, so that a link works both there and on the site.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
