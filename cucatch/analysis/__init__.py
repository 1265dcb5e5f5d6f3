"""Analyses. They read IR and never change it."""
