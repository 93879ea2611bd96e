"""Looking at specs and logs: summaries, explanations and checks."""
