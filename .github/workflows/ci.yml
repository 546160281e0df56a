name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # Debian's chromium is a plain package; Ubuntu's is a snap.
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 90
    strategy:
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
        env:
          # The real data may not be redistributed. Under CI=true its absence fails; here it skips.
          CI: github
