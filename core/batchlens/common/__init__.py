"""What every room uses: arrays, limits, progress, and text on its way in and out."""
