"""The `.idx` and `.bin` files: reading, writing, merging and repair."""
