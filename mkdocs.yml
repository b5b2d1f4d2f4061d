site_name: pinsvm_cvx
use_directory_urls: false  # so that the links work when the site is opened from disk
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, content.code.copy]
nav:
  - Start: [{Overview: index.md}, installing.md, terms.md, CHANGELOG.md]
  - Tutorials: [new-loss.md, tutorial.md, paper-experiments.md]
  - Guide: [models.md, losses.md, declaring.md, derivations.md, checks.md, theory.md, data.md, plots.md, experiments.md]
  - Gallery: [gallery.md, loss-gallery.md]
  - How it works: [mathematics.md, certificate.md, solvers.md, architecture.md]
  - Results: [benchmarks.md, reproduction.md, figures/README.md, figures/tables/README.md]
  - Reference: [reference.md]  # docs/hooks.py adds the generated pages
hooks: [docs/hooks.py]
extra_css: [style.css]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: figures/tables/*.md
validation:
  anchors: warn
plugins:
  - search
  - markdown-exec
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # tests/test_docstrings.py checks them against the live signatures
            docstring_section_style: list
            extensions: [tools.reference:LiveDocstrings]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
  - toc:
      permalink: true
