"""Tables, users' text and safe writing."""
