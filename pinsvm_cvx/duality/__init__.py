"""The derived dual: in the short form where a problem has it, and through cones otherwise."""
