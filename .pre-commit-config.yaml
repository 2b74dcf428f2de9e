# The hooks run the tools of the active environment, which needs the dev extra.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: lint-imports
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
