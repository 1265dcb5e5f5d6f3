"""One small adapter for each framework, pytest and nvcc.

`variables.environment` puts `bootstrap/sitecustomize.py` on the path of every Python that a
program starts. That calls `hooks.install` after each framework has been imported.
"""
