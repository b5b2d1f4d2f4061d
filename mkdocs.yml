site_name: pinsvm_cvx
theme:
  name: material
  font: false
nav:
  - index.md
  - Using it: [tutorial.md, new-loss.md, declaring.md, derivations.md, models.md, gallery.md, losses.md, checks.md, theory.md, data.md, plots.md, experiments.md]
  - How it works: [mathematics.md, certificate.md, solvers.md, architecture.md]
  - Results: [benchmarks.md, reproduction.md, figures/README.md, figures/tables/README.md]
  - reference.md
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
