"""Users' files, as they really save them: reading tables, their texts and their labels, and writing tables."""
