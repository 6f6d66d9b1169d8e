"""Random configurations, compared with the installed megatron-core: `make differential`."""
