# Builds the packages of a tag, and keeps them with the workflow's run. It publishes nothing.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
    steps:
      - name: Install git, so that the checkout is a repository
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check that the tag names this version
        run: grep -qF "project(cordon VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - name: Take the libraries' security updates, since they are linked in
        run: DEBIAN_FRONTEND=noninteractive apt-get upgrade -y -qq
      - run: packaging/build-release
      - uses: actions/upload-artifact@v4
        with:
          name: cordon-${{ github.ref_name }}
          path: dist/
          if-no-files-found: error
