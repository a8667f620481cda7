- id: tracegold-redact
  name: tracegold redact --check
  description: Refuse a commit whose cases or labels hold personal data or secrets.
  entry: tracegold redact --check
  language: python
  # The config says which files are cases, so the command finds them itself.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0

- id: tracegold-lint
  name: tracegold lint
  description: Refuse a commit that makes the golden set invalid.
  entry: tracegold lint
  language: python
  pass_filenames: false
  files: (?i)\.(jsonl?|ndjson|ya?ml)$|(^|/)tracegold\.toml$
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0

- id: tracegold-push
  name: tracegold hook
  description: Check every outgoing commit for leaks, then run the smoke set.
  entry: tracegold hook
  language: python
  pass_filenames: false
  always_run: true
  # pre-commit hides a passing hook's output, and with it any doubt about which commit answered.
  verbose: true
  stages: [pre-push]
  minimum_pre_commit_version: 3.2.0
