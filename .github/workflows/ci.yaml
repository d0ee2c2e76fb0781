name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        kubernetes: ["1.25", "1.34"]
    env:
      GPUWARDEN_TEST_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - if: matrix.kubernetes != '1.34'
        run: .ci/run
      # As root it also runs tests/node and tests/system, which use the newest Kubernetes only.
      - if: matrix.kubernetes == '1.34'
        run: sudo env "PATH=$PATH" .ci/run
