"""Windows of steps, drawn from buffers."""
