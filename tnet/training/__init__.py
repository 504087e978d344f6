"""From a recipe to a trained network: the data, the epoch loop, checkpoints, ranks and the report."""
