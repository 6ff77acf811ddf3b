"""Studies as they sit on disk: data files, and the design file that says what was done."""
