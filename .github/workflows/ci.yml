name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one runs the checks; Hexir is also installed on the other two.
          python-version: |
            3.10
            3.14
            3.11
      - run: bash .ci/run
