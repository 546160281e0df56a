"""Files in, plain data objects out. Knows formats and no method."""
