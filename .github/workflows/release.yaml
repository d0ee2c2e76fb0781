# A tag vX.Y.Z publishes the image, the chart and the wheel.
# Set the variable REGISTRY (host and path) and the secrets REGISTRY_USER and REGISTRY_PASSWORD first.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - name: Test
        run: |
          test -n "$REGISTRY"
          .ci/run
          test "$(.venv/bin/gpuwarden --version)" = "gpuwarden ${GITHUB_REF_NAME#v}"
      - name: Build
        run: |
          .venv/bin/uv build
          buildah build --tag "$REGISTRY/gpuwarden:${GITHUB_REF_NAME#v}" .
          sed -i "s|repository: gpuwarden|repository: $REGISTRY/gpuwarden|" manifests/chart/values.yaml
          helm package manifests/chart --destination chart
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
          helm registry login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
          buildah push "$REGISTRY/gpuwarden:${GITHUB_REF_NAME#v}"
          helm push chart/*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* chart/*.tgz
