"""A study's config: YAML files, their validated sections, and the recipes and runs that they specify."""
