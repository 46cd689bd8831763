"""The built-in front end: it finds and follows people by background subtraction and their outlines."""
