# Copy this to .github/workflows/evals.yml, then set in the repository's settings:
#   the variable TRACEGOLD_SOURCE  where tracegold is: git+https://HOST/OWNER/tracegold@COMMIT, or a path like ./vendor/tracegold
#   the secret ANTHROPIC_API_KEY   for cases with a rubric
# tracegold.toml needs `[agent] start` or `python`, so that the agent under test is this commit's.
# Run `tracegold baseline` and commit evals/baseline.json. The gate holds each case to its record there, so no database
# has to be kept between jobs. Without that file, any slip of the agent's is a FAIL.
name: evals

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  smoke:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      - name: Install tracegold, apart from the agent's packages
        env:
          SOURCE: ${{ vars.TRACEGOLD_SOURCE }}
        run: |
          python -m venv "$RUNNER_TEMP/tracegold"
          "$RUNNER_TEMP/tracegold/bin/pip" install "${SOURCE:?set the repository variable TRACEGOLD_SOURCE}"
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/tracegold/bin/tracegold" "$RUNNER_TEMP/bin/"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Install the agent
        run: pip install -r requirements.txt # Change this to suit your project.

      - name: Check the golden set
        run: |
          tracegold lint
          tracegold redact --check

      - name: Run the smoke set
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # Add the keys that your agent needs.
        # A case that misses is tried again. FLAKY exits 0; FAIL, or a set that is worse as a whole, 1; no decision, 3.
        # --max-cost caps the judges, not the agent.
        # A fork's pull request gets no secrets. Its rubric cases then exit 2; add --no-judge for the free checks alone.
        run: tracegold run --set smoke --max-cost 1 --junit "$RUNNER_TEMP/smoke.xml"

      # Never upload evals/results.db or the HTML report: they hold the answers as they came.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: smoke-junit
          path: ${{ runner.temp }}/smoke.xml
          if-no-files-found: ignore

  # Runs every case on the pull request and on its base, and keeps one comment up to date. It needs no baseline file.
  compare:
    # A fork's pull request gets no secrets, and cannot be commented on.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # HEAD is the pull request merged into its base, so HEAD^1 is that base.
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      - name: Install tracegold, apart from the agent's packages
        env:
          SOURCE: ${{ vars.TRACEGOLD_SOURCE }}
        run: |
          python -m venv "$RUNNER_TEMP/tracegold"
          "$RUNNER_TEMP/tracegold/bin/pip" install "${SOURCE:?set the repository variable TRACEGOLD_SOURCE}"
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/tracegold/bin/tracegold" "$RUNNER_TEMP/bin/"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Install the agent
        run: pip install -r requirements.txt # Change this to suit your project.

      - name: Compare with the base
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # Add the keys that your agent needs.
        # Exits 1 if the pull request is worse, and 3 with no decision. The comment quotes no answer.
        run: tracegold compare HEAD^1 HEAD --max-cost 2 --markdown > "$RUNNER_TEMP/comment.md"

      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          comment="$RUNNER_TEMP/comment.md"
          [ -s "$comment" ] || echo "### tracegold: no decision. See the job's log." > "$comment"
          cat "$comment" >> "$GITHUB_STEP_SUMMARY"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("### tracegold:"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$comment"
          else
            gh api --silent "$issues/$NUMBER/comments" --field "body=@$comment"
          fi
