"""From the arguments of `compare` to jobs, and running those in this process, on other cores or on a cluster."""
