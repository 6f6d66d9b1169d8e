"""What a trainer makes of a run's settings, as frozen values, and the datasets built from them."""
