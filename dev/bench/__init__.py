"""chatwin beside its peers, on one machine in one run. docs/performance.md has the method."""
