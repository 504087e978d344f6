"""Records chains of layers as ops: the executor, the fusion of layers, and the guards for plugins."""
