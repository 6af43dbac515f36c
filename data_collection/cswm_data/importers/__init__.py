"""Other formats, one a file. Each has ``recognises(path)`` and ``read(path, config)``; see :mod:`.convert`."""
