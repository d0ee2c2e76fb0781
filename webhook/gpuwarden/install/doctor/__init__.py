"""`gpuwarden doctor`: examination.py runs the checks, and each other module holds some."""
