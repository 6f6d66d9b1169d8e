"""Sample ids to spans of documents: the parts that every trainer's order is composed from."""
