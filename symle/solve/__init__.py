"""Rules that maximise a form symbolically, and the steps that show how."""
