"""The Python door: the command line's jobs, called with objects and returning objects.

These modules import the jobs only when they are called, so that importing them changes nothing.
"""
