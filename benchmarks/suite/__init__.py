"""What the benchmarks share: inputs, servers, a timer and a table."""
