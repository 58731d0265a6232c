"""Many runs as one study: what a config asks for, and what its runs add up to."""
