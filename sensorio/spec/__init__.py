"""YAML to a frozen model, its byte layout, and the dtype and construct parser that follow from it."""
