"""The default method. `pipeline` reads top-down, and `config` holds the tuned constants."""
