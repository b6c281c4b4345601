# Add this job to .gitlab-ci.yml, and set three CI/CD variables: ANTHROPIC_API_KEY (masked), BULKHEAD_REPOSITORY (the
# URL of your copy of Bulkhead) and BULKHEAD_COMMIT (a full commit id in it).
review:
  image: node:24
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  # Nothing of the merge request's is installed or run.
  inherit:
    default: false
  before_script:
    - bulkhead=$(mktemp -d)
    - git -C "$bulkhead" init --quiet
    - git -C "$bulkhead" fetch --quiet --depth=1 -- "$BULKHEAD_REPOSITORY" "$BULKHEAD_COMMIT"
    - git -C "$bulkhead" checkout --quiet FETCH_HEAD
    - npm_config_ignore_scripts=true node "$bulkhead/scripts/run.js" build
  script:
    - node "$bulkhead/bin/bulkhead.js" review --fail-on high --max-cost 2
  # Remove this to block a merge on a finding. A review that fails exits with 1.
  allow_failure:
    exit_codes: 2
