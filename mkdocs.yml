site_name: benard
site_description: Reconstruct buoyant flows from partial data
strict: true
# The site opens from the disk, and loads nothing from the network. So formulas are plain text, and fonts the system's.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
# Material's search cannot run from the disk without a script from the network, but it works on a served site.
plugins: [search]
markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Overview: index.md
  - Tutorials:
      - A plume: tutorials/plume.md
      - Particle tracks: tutorials/particles.md
  - How to:
      - how-to/read-data.md
      - how-to/describe-an-experiment.md
      - how-to/manage-a-fit.md
      - how-to/judge-a-fit.md
      - how-to/find-a-mistake.md
      - how-to/use-the-results.md
      - how-to/plan-probes.md
      - how-to/store-a-simulation.md
      - how-to/simulate.md
      - how-to/solve-an-equation.md
      - how-to/own-equations.md
      - how-to/multiscale.md
      - how-to/reproduce-the-papers.md
  - Reference:
      - Commands: reference/commands.md
      - Python: reference/python.md
      - The keys of a case: reference/case.md
      - Options for the papers: reference/paper-options.md
      - reference/equations.md
      - reference/files.md
      - reference/simulation-files.md
      - reference/run-folder.md
      - The keys of summary.json: reference/summary.md
      - reference/limits.md
  - Method:
      - method/objective.md
      - method/spline.md
      - method/network.md
      - method/estimates.md
      - method/surrogates.md
      - method/layers.md
      - method/multiscale.md
      - method/simulation.md
  - Benchmarks: benchmarks.md
  - Development: development.md
