site_name: subspan
site_description: Discriminant subspace learning and face recognition
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
nav:
  - Getting started: index.md
  - Guide:
      - Loading data: guide/loading-data.md
      - Preprocessing and imputation: guide/preprocessing.md
      - Classification: guide/classification.md
      - Building a diagnostic test: guide/diagnostic-test.md
      - Authenticating samples: guide/authentication.md
      - Dimensionality reduction: guide/dimensionality-reduction.md
      - Label noise and outliers: guide/label-noise.md
      - Comparing methods: guide/comparing-methods.md
      - Face recognition: guide/face-recognition.md
      - Photo library: guide/photo-library.md
      - Large data: guide/large-data.md
      - Saving and exporting: guide/exporting.md
      - Adding a method: guide/adding-a-method.md
  - Examples:
      - Dimensionality reduction and metric learning: examples/dimensionality-reduction.md
      - Label noise: examples/label-noise.md
      - Data leakage: examples/data-leakage.md
      - Chemometrics: examples/chemometrics.md
  - Reference:
      - Methods and parameters: reference/methods.md
      - Algorithms behind the defaults: reference/defaults.md
      - Classifiers: reference/classifiers.md
      - Diagnostic tests and authentication: reference/laboratory.md
      - Preprocessing steps: reference/preprocessing.md
      - Evaluation: reference/evaluation.md
      - Data leakage: reference/leakage.md
      - Face recognizer: reference/face-recognizer.md
      - Photo library: reference/photo-library.md
      - Scalability: reference/scalability.md
      - File formats: reference/formats.md
      - API: reference/api.md
      - Extension API: reference/extension-api.md
      - The papers' results: reference/papers.md
      - Benchmarks: reference/benchmarks.md
  - Contributing: contributing.md
# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
watch: [examples]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
