"""From summaries to figures, one HTML page, and the terminal."""
