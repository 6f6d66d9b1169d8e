"""Our disposable cache of built orders."""
