"""Steps that add tables and figures to a finished analysis. None of them feeds a model."""
