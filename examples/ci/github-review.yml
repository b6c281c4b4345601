# Copy this to .github/workflows/review.yml, and add the secret ANTHROPIC_API_KEY.
name: Review

# This event has secrets and can post even for a fork, so the job must never check out or run the pull request's code.
# Bulkhead reads that code as data. Add no step that builds or tests it.
on:
  pull_request_target:
    # An edit can change the base branch. A run on a change that has been reviewed calls no model.
    types: [opened, reopened, synchronize, ready_for_review, edited, labeled]

permissions:
  contents: read
  pull-requests: write
  checks: write

# One review at a time for each pull request. A new push stops the review that it outdates.
concurrency:
  group: bulkhead-review-${{ github.event.pull_request.number }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  review:
    # You pay for each review, so a stranger's fork of a public repository waits for the label "review".
    if: >-
      github.event.pull_request.state == 'open' && !github.event.pull_request.draft && (
        github.event.repository.private ||
        github.event.pull_request.head.repo.full_name == github.repository ||
        contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.pull_request.author_association) ||
        contains(github.event.pull_request.labels.*.name, 'review')
      )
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
          max-cost: 2 # US dollars, for each review.
