"""What a trial consists of: its task, its split and noise, its model's parameters and data, and its scores."""
