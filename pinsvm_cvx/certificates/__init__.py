"""How far a solution is from optimal, trusting no solver."""
