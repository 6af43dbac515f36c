"""Episode buffers: their format, and collecting them from Gymnasium envs. Nothing here needs torch.

Start at :func:`cswm_data.collection.collect.collect` and :class:`cswm_data.buffer.Buffer`.
"""
