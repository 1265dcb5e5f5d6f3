"""One module for each page of the generated reference. Its docstring is the page's title."""
