# Copy this to .github/workflows/review.yml, and add the secret ANTHROPIC_API_KEY.
name: Review

# This event has secrets and can post even for a fork, so the job must never check out or run the pull request's code.
# Bulkhead reads that code as data. Add no step that builds or tests it.
on:
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review]

permissions:
  contents: read
  pull-requests: write
  checks: write

# One review at a time for each pull request. A new push stops the review that it outdates.
concurrency:
  group: bulkhead-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    if: ${{ !github.event.pull_request.draft }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/bulkhead@COMMIT # Your copy of Bulkhead, and a full commit id.
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          # Whoever can open a pull request can start a review.
          max-cost: 2
