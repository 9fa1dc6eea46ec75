"""Live pages: sections, the store of their renderings, and the streams that carry them to open tabs."""
