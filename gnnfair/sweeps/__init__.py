"""Many runs at once: studies and Pareto searches."""
