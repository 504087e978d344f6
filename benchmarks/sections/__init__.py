"""The sections of the benchmark. Each measures its rows, and shows them as a table."""
