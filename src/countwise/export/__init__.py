"""From a finished model to a serving file or SQL. None of it knows which featurizer it serves."""
