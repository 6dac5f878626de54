# Copy into .gitlab-ci.yml, and set the CI/CD variable ASSAY_URL to assay's git URL.
assay:
  image: buildpack-deps:bookworm # for a GPU, an image with its compiler, git and make, and `tags` for a runner with one
  timeout: 60 minutes
  variables:
    ASSAY_DEVICE: cpu
    ASSAY_ARGS: "" # such as --plugin mine.so, after a line that builds it
  script:
    - rm -rf .assay assay-reports
    - git clone --depth 1 -- "${ASSAY_URL:?set it to the git URL of assay}" .assay/source
    - make -C .assay/source -j"$(nproc)" setup install DEVICE="$ASSAY_DEVICE" PREFIX="$PWD/.assay"
    - .assay/bin/assay check --device "$ASSAY_DEVICE" --out assay-reports $ASSAY_ARGS
  artifacts:
    when: always
    paths:
      - assay-reports/
    reports:
      junit: assay-reports/junit.xml
