"""The tracks of objects, as a table and a video."""
