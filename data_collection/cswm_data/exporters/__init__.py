"""Writing buffers in other formats, one a file."""
