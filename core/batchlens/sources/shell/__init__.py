"""Reading shell scripts without running any of them."""
