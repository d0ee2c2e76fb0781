version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      actions: {patterns: ["*"]}

  - package-ecosystem: docker
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    ignore:
      # pyproject.toml leaves out cel-expr-python there, so the image could run no custom rule.
      - {dependency-name: python, versions: [">= 3.15"]}

  # Only the caps in pyproject.toml. workflows/dependencies.yaml renews the locks.
  - package-ecosystem: pip
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    versioning-strategy: increase-if-necessary
