name: Bulkhead review
description: Reviews a pull request with a sandboxed agent, and posts what it finds. Give it a model's key in `env`.
branding:
  icon: anchor
  color: blue

inputs:
  model:
    description: As provider/model. By default, the model in .bulkhead/review.yml, or one of the first provider whose key is set.
  fail-on:
    description: Fail the job while a finding of at least this severity (low, medium or high) is open.
  instructions:
    description: More instructions for the reviewer. They are trusted, so put no text from the pull request in them.
  second-pass:
    description: Whether to have a second model call try to refute each finding, whatever .bulkhead/review.yml says.
    default: 'false'
  max-cost:
    description: Call no model once this many US dollars have been spent.
  pull:
    description: The pull request's number, for an event that is not about one.
  github-token:
    description: Reads the repository and posts the review. The reviewer never sees it.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - uses: actions/setup-node@2028fbc5c25fe9cf00d9f06a71cc4710d4507903 # v6.0.0
      with:
        node-version: 24
        check-latest: true
        package-manager-cache: false

    - name: Build Bulkhead
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        # The model's key is in the environment of every step.
        npm_config_ignore_scripts: 'true'
      run: node scripts/run.js build

    # Values reach the script only as variables, since an expression would be pasted into it as code.
    - name: Review
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        REVIEW_MODEL: ${{ inputs.model }}
        REVIEW_FAIL_ON: ${{ inputs.fail-on }}
        REVIEW_INSTRUCTIONS: ${{ inputs.instructions }}
        REVIEW_SECOND_PASS: ${{ inputs.second-pass }}
        REVIEW_MAX_COST: ${{ inputs.max-cost }}
        REVIEW_PULL: ${{ inputs.pull }}
      run: |
        options=(--post)
        [[ -z $REVIEW_MODEL ]] || options+=("--model=$REVIEW_MODEL")
        [[ -z $REVIEW_FAIL_ON ]] || options+=("--fail-on=$REVIEW_FAIL_ON")
        [[ -z $REVIEW_MAX_COST ]] || options+=("--max-cost=$REVIEW_MAX_COST")
        [[ -z $REVIEW_PULL ]] || options+=("--pull=$REVIEW_PULL")
        [[ -z $REVIEW_INSTRUCTIONS ]] || options+=(--message=-)
        case $REVIEW_SECOND_PASS in
          [Tt]rue | TRUE) options+=(--second-pass) ;;
          [Ff]alse | FALSE | '') ;;
          *) echo 'second-pass must be true or false.' >&2 && exit 1 ;;
        esac
        exec node "$GITHUB_ACTION_PATH/bin/bulkhead.js" review "${options[@]}" <<<"$REVIEW_INSTRUCTIONS"
