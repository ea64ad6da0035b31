# Builds the wheel and the archive for each system. For a tag, it attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # Each builds for itself, so that it can run what it has built.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    # No step asks for bash: on Windows that brings a Perl which can't configure OpenSSL.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install ${{ env.RUSTUP_TOOLCHAIN }} --profile minimal --no-self-update
      - run: python -m pip install --requirement .ci/package-requirements.txt
      - run: python .ci/package.py
      - run: python -m pip install --no-index --find-links dist jsonmill
      - name: Run the main example with the command
        run: jsonmill test examples/tickets
      - name: Run it from Python
        run: python -c "import jsonmill; jsonmill.run('examples/tickets/job.toml')"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: List the checksums
        working-directory: dist
        run: sha256sum -- jsonmill-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
