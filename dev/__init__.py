"""The tools for developing chatwin: benchmarks, evaluations, scripts and the harness they share."""
