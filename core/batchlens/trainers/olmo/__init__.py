"""OLMo and OLMo-core: one shuffle, each epoch, of the windows of bare token files."""
