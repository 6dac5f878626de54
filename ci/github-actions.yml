# Copy to .github/workflows/assay.yml, and set the repository variable ASSAY_URL to assay's git URL.
name: assay
on: [push, pull_request]
permissions:
  contents: read
jobs:
  assay:
    runs-on: ubuntu-latest # for a GPU, a runner that has one and its compiler
    timeout-minutes: 60
    env:
      ASSAY_URL: ${{ vars.ASSAY_URL }}
      ASSAY_DEVICE: cpu
      ASSAY_ARGS: "" # such as --plugin mine.so, after a step that builds it
    steps:
      - uses: actions/checkout@v4
      - name: Install assay
        run: |
          rm -rf .assay assay-reports
          git clone --depth 1 -- "${ASSAY_URL:?set it to the git URL of assay}" .assay/source
          make -C .assay/source -j"$(nproc)" setup install DEVICE="$ASSAY_DEVICE" PREFIX="$PWD/.assay"
      - name: Check
        run: .assay/bin/assay check --device "$ASSAY_DEVICE" --out assay-reports $ASSAY_ARGS
      - name: Show the summary
        if: always()
        run: test ! -e assay-reports/report.md || head -c 1000000 assay-reports/report.md >>"$GITHUB_STEP_SUMMARY"
      - name: Publish the JUnit file and the other reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: assay-reports
          path: assay-reports/
