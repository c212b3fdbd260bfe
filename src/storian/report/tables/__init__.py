"""One module for each kind of table. Its `build` returns a Table."""
