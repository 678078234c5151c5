# This workflow has never run, and neither has Shellkeep on macOS. Expect its first run to find faults, in the tests too.
# It takes the tests that need no Docker, cluster or sandbox, with the system's own bash 3.2 and BSD utilities.
name: macOS

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Test
        env:
          TEST_SHELLS: /bin/bash
        # Without CI, a test that needs what only Linux has is skipped instead of failed.
        run: >-
          env -u CI ./dev test -k "not docker and not pod and not sandbox"
          tests/shell tests/files tests/undo tests/targets/test_contract.py tests/tools/test_session_contract.py
