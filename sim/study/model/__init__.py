"""What is simulated and fitted: the settings, the worlds that draw trials, and the pipelines."""
