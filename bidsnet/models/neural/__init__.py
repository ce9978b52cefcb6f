"""The neural models `mlp` and `gcn`, and the trainer that they share."""
