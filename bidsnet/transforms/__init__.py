"""Steps that are fitted in the fold, between the features and the model."""
