"""TNet's programs: their options, batching and log lines, translated onto the engine."""
