# A tag vX.Y.Z publishes the wheel, the image and the chart. CONTRIBUTING.md says what to set up first.
# The jobs that run dependencies hold no secret and can write nothing.
name: release
on:
  push:
    tags: ["v*"]
permissions: {}
defaults:
  run:
    shell: bash # with pipefail
jobs:
  test:
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yaml # zizmor: ignore[self-repository] actionlint refuses the form $/

  build:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Build the wheel, and check that it has the tag's version
        run: |
          python -m pip install --require-hashes --only-binary :all: --requirement requirements-build.lock
          test "v$(hatchling version)" = "$GITHUB_REF_NAME"
          hatchling build
      - name: Build the image
        run: |
          buildah build --tag gpuwarden .
          buildah run "$(buildah from gpuwarden)" -- gpuwarden --version
          buildah push gpuwarden docker-archive:image.tar
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        id: upload
        with:
          name: built
          path: |
            dist
            image.tar
          if-no-files-found: error

  # A job of its own, since syft is in no lock and so must not be able to change what was built.
  sbom:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: built
      - name: List the image's Debian and Python packages
        env:
          SYFT_CHECK_FOR_APP_UPDATE: "false"
        run: |
          scripts/setup
          programs=$(.venv/bin/python -c 'from gpuwarden.install.sandbox.programs import fetch; print(fetch(["syft"]))')
          "$programs/syft" scan docker-archive:image.tar --source-name gpuwarden --output spdx-json=image.spdx.json
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: sbom
          path: image.spdx.json
          if-no-files-found: error

  push:
    needs: [build, sbom]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment: release
    permissions:
      contents: read
      id-token: write # to sign, as this workflow
      attestations: write # to store the provenance and the SBOM
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      IMAGE: ${{ vars.REGISTRY }}/gpuwarden
      CHART: ${{ vars.REGISTRY }}/charts/gpuwarden
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Outside the checkout, so that no artifact can replace a script. By id, since a later job can reuse a name.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.build.outputs.artifact }}
          path: ${{ runner.temp }}/built
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: sbom
          path: ${{ runner.temp }}/sbom
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY to a host and a path}"
          docker login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
          helm registry login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
      - name: Push and sign the image, and then the chart that is pinned to it
        id: pushed
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo copy --digestfile image.digest "docker-archive:$RUNNER_TEMP/built/image.tar" "docker://$IMAGE:$version"
          image_digest=$(cat image.digest)
          cosign sign --yes "$IMAGE@$image_digest"

          mv "$RUNNER_TEMP/built/dist" dist
          cp "$RUNNER_TEMP/sbom/image.spdx.json" dist/
          echo "$IMAGE@$image_digest" >dist/image.txt
          scripts/package-chart "$IMAGE@$image_digest" dist
          helm push "dist/gpuwarden-$version.tgz" "oci://$REGISTRY/charts"
          chart_digest=sha256:$(skopeo inspect --raw "docker://$CHART:$version" | sha256sum | cut -d ' ' -f 1)
          cosign sign --yes "$CHART@$chart_digest"
          echo "image-digest=$image_digest" >>"$GITHUB_OUTPUT"
      - name: Attest the image's provenance
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.pushed.outputs.image-digest }}
          push-to-registry: true
          create-storage-record: false
      - name: Attest the image's SBOM
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.pushed.outputs.image-digest }}
          sbom-path: dist/image.spdx.json
          push-to-registry: true
          create-storage-record: false
      - name: Attest the provenance of the wheel, the chart and the other files
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-path: dist/*
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: files
          path: dist
          if-no-files-found: error

  announce:
    needs: push
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to make the release's page
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: files
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          changelog=$GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See the [changelog]($changelog)." dist/*
