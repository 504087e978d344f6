"""Programs that make the test data of tests/golden again."""
