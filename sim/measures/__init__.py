"""What a simulation measures, each with its Monte Carlo error."""
