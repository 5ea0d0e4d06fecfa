"""Covey's benchmarks. docs/performance.md has the method."""
