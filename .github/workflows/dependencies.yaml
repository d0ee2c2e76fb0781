# Looks for known faults in what is locked, and proposes newer locks. Dependabot does not read *.lock files.
name: dependencies
on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:
permissions: {}
jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Without --strict, a package that cannot be looked up would pass.
      - run: |
          status=0
          for lock in requirements*.lock; do
            pipx run pip-audit==2.10.1 --strict --disable-pip --no-deps --requirement "$lock" || status=1
          done
          exit "$status"

  lock:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      # A week gives others time to notice a poisoned release.
      - run: scripts/lock --upgrade --exclude-newer "$(date --date '7 days ago' +%F)"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: locks
          path: requirements*.lock
          if-no-files-found: error

  # Apart from `lock`, because resolving may run a package's code, and this job can write.
  propose:
    needs: lock
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to push the branch
      pull-requests: write # to open the pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: locks
          path: ${{ runner.temp }}/locks
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp "$RUNNER_TEMP"/locks/requirements*.lock .
          if git diff --quiet; then exit 0; fi
          git switch --create newer-locks
          git -c user.name=github-actions -c user.email= commit --all --message "Upgrade the locked dependencies"
          gh auth setup-git
          git push --force origin newer-locks
          open=$(gh pr list --head newer-locks --json number --jq length)
          if [ "$open" = 0 ]; then
            gh pr create --head newer-locks --title "Upgrade the locked dependencies" \
              --body "CI does not start by itself on a workflow's pull request. Close and reopen this one to start it."
          fi
