"""Options, plotting, reports, timing, scoring protocols and set-up for the experiments."""
