"""A network and a batch shape, turned into steps that can be replayed."""
