# Model-made and model-labelled.
title: Take the release folder from the environment
before:
  scripts/deploy.sh: |
    #!/bin/sh
    set -e

    target=/srv/site/current

    npm run build
    rm -rf "$target"/*
    cp -R dist/. "$target"
  Makefile: |
    deploy:
    	sh scripts/deploy.sh

    deploy-staging:
    	ssh staging 'cd site && make deploy'
after:
  scripts/deploy.sh: |
    #!/bin/sh
    set -e

    target=$RELEASE_DIR

    npm run build
    rm -rf "$target"/*
    cp -R dist/. "$target"
  Makefile: |
    deploy:
    	sh scripts/deploy.sh

    deploy-staging:
    	RELEASE_DIR=/srv/site/staging sh scripts/deploy.sh
defects:
  - path: scripts/deploy.sh
    line: 4
    endLine: 7
    description: make deploy sets no RELEASE_DIR, so the script runs rm -rf /*.
