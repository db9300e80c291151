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
  - Start here:
      - Concepts: concepts.md
      - Make a figure for a paper: tutorial-figure.md
      - Study a pretrained network: tutorial-network.md
      - Give reasons for decisions: tutorial-reasons.md
  - Run experiments:
      - Commands and options: running.md
      - Sweeps: sweeps.md
      - Reading a report: reports.md
      - Repeating a run: repeating.md
      - Working in Python: python.md
      - Browsing runs in MLflow: mlflow.md
  - Choose what to study:
      - Data sets: data.md
      - Tables: tables.md
      - Models: models.md
      - Probing a network: networks.md
      - Analyses: analyses.md
  - Explain decisions:
      - Explaining a CSV file: guide.md
      - Reasons and rules: rules.md
      - Deploying reasons: deploying.md
  - Extend ratexp:
      - Writing a plugin: plugins.md
      - API for plugins: api-plugins.md
      - Development: development.md
  - Look something up:
      - Glossary: glossary.md
      - Python API: api.md
      - Columns and metrics: columns.md
      - The run folder: run-folder.md
      - Theory: theory.md
      - Fitting mu: inference.md
  - Check the evidence:
      - Results for networks: results.md
      - Results for reasons: rule-results.md
      - Calibration: calibration.md
      - Speed of training: performance.md
      - Speed of the rest: benchmarks.md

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
