"""What runs inside a learner's kernel process."""
