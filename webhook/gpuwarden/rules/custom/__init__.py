"""A team's own rules, written in CEL. Importing this package loads no CEL runtime."""
