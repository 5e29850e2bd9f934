"""One reader for each kind of file. `reading` tries them in turn."""
