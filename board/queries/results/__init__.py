"""The plain data that answers a query. The API sends the TypedDicts as they are, so their keys are public."""
