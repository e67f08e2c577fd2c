name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      # The wheel is built for the runner's own processor, so it is not cached between runners.
      - run: .ci/run

  other-systems:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The tests compare logits closely, so they run on the processor.
          - { name: macOS, os: macos-15, tests: true, cmake: -DGGML_METAL=OFF }
          - { name: macOS with Metal, os: macos-15, tests: false, cmake: -DGGML_METAL=ON }
          - { name: Windows, os: windows-latest, tests: true, cmake: "" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      CMAKE_ARGS: ${{ matrix.cmake }}
      CHATWIN_MODELS: ${{ github.workspace }}/.cache/models
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Install
        run: |
          python -m pip install uv
          uv venv
          uv pip install -r requirements.lock -e .
      - name: Chat until the window slides
        run: |
          for n in $(seq 30); do
            echo "{\"user\": \"What is $n plus one?\", \"assistant\": \"It is $((n + 1)).\"}"
          done > chat.jsonl
          echo '{"user": "What is the capital of France?"}' >> chat.jsonl
          uv run --no-project chatwin -m HuggingFaceTB/SmolLM2-135M-Instruct \
            --ctx 256 --temp 0 --max-tokens 32 --json < chat.jsonl | tee events.jsonl
          grep -q '"event": "slide"' events.jsonl
          grep -q '"event": "reply".*Paris' events.jsonl
      # These need no pseudo-terminal, POSIX signals or copy of llama.cpp's source.
      - name: Test
        if: matrix.tests
        env:
          PYTHONUTF8: "1"
        run: >
          uv run --no-project pytest
          tests/pure/test_hardware.py
          tests/pure/test_matching.py
          tests/pure/test_model_names.py
          tests/pure/test_policy.py
          tests/engine/test_architectures.py
          tests/engine/test_fetching.py
          tests/engine/test_policies.py
          tests/engine/test_stores.py
