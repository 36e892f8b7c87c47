site_name: evospike
site_dir: build/site
strict: true
exclude_docs: "*.py*"
hooks: [docs/build_site.py] # Adds the README, the notebooks and the pages under api/.
watch: [evospike, README.md, CHANGELOG.md]

theme:
  name: material
  font: false # They would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - migrating.md
      - Notebooks: notebooks/index.md
  - Networks:
      - networks.md
      - neurons.md
      - Structures: structures.md
      - frugal.md
      - importing.md
  - Tasks and scores:
      - tasks.md
      - robots.md
      - data-defaults.md
      - link-prediction.md
      - evaluators.md
      - behaviour.md
      - state.md
      - games.md
  - Runs:
      - evolution.md
      - diversity.md
      - pretraining.md
      - saving.md
      - workers.md
      - The command: command.md
      - scikit-learn.md
  - After a run:
      - metrics.md
      - studies.md
      - plots.md
      - export.md
  - Reference:
      - reference.md
      - evospike: api/evospike.md
      - evospike.tasks: api/evospike.tasks.md
      - evospike.metrics: api/evospike.metrics.md
      - evospike.plots: api/evospike.plots.md
      - Bases and results: api/others.md
  - About:
      - results.md
      - speed.md
      - limits.md
      - architecture.md
      - Changelog: CHANGELOG.md

not_in_nav: |
  /experiments/
  /notebooks/
  /LICENSE.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # The source is read, and never imported.
            docstring_options: { returns_multiple_items: false }
            docstring_section_style: list
            extensions: ["docs/build_site.py:Tidy"]
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
