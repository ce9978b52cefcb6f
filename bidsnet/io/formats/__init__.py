"""One module for each kind of file: tables, arrays, images and their names."""
