# The hooks use the tools that `make lint` installs, so they need no network.
# To enable them, run: make lint && .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: import-linter
        name: import linter
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: eslint
        name: ESLint
        entry: node_modules/.bin/eslint
        language: system
        types: [javascript]
      - id: shellcheck
        name: ShellCheck
        entry: shellcheck --external-sources
        language: system
        types: [shell]
