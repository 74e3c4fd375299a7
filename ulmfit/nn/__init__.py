"""The networks. State is passed in and returned, never kept in a module."""
