"""The metadata of archive items: access conditions, participants, languages and file lists."""
