"""What gpuwarden writes for people and programs: reports, the rules' pages, and the log."""
