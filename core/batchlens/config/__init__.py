"""Settings, each declared once, and the values that the sources gave them."""
