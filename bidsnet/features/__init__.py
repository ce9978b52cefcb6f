"""Steps that turn a network into a row of numbers."""
