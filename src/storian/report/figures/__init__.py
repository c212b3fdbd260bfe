"""One module per figure type. Its `draw_figure` takes the rows of the table of the same name."""
