"""A run as SARIF 2.1.0, with which CI shows each report on its line."""
