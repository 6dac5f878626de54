"""Presents a Python module to assay as a plugin. docs/python.md describes such modules."""
