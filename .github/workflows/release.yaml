# Publishes a release when a tag such as v0.1.0 is pushed. docs/releasing.md lists the settings that it needs.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The settings are there, and the tag is the project's version
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_USER:?set this repository variable}"
          grep -F "project(whichrank VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
          grep -Fx "version: ${GITHUB_REF_NAME#v}" charts/whichrank/Chart.yaml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/whichrank/Chart.yaml

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and try the packages and the image
        run: |
          image=$REGISTRY/whichrank:${GITHUB_REF_NAME#v}-$ARCHITECTURE
          docker build --target packages --output "$RUNNER_TEMP/packages" .
          docker run --rm --volume "$PWD:/src:ro" --volume "$RUNNER_TEMP/packages:/packages:ro" debian:12 bash -ec \
            'apt-get update && apt-get install --yes /packages/whichrank_*.deb && /src/tests/package/installed.sh /src'
          docker build --tag "$image" .
          docker run --rm "$image" whichrank-preflight --version
      - name: Build the image for AMD GPUs
        if: matrix.architecture == 'amd64'
        run: docker build --build-arg FLAGS=--rocm --tag "$REGISTRY/whichrank:${GITHUB_REF_NAME#v}-rocm" .
      - name: Push the images
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker push --all-tags "$REGISTRY/whichrank"
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.architecture }}
          path: |
            ${{ runner.temp }}/packages/*.deb
            ${{ runner.temp }}/packages/*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: release, pattern: packages-*, merge-multiple: true}
      - name: Publish one image for both architectures, and a chart that names it
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          export VERSION=${GITHUB_REF_NAME#v}
          image=$REGISTRY/whichrank:$VERSION
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          yq --inplace '.image.repository = strenv(REGISTRY) + "/whichrank" | .image.tag = strenv(VERSION)' \
            charts/whichrank/values.yaml
          helm package charts/whichrank --destination release
          helm push "release/whichrank-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          scripts/krew-manifest release "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" \
            >release/whichrank.yaml
          (cd release && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" release/* SHA256SUMS --verify-tag --generate-notes
