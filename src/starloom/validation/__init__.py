"""The papers' checks of the catalogue, as metrics and as points for the report.

A check takes ``rows``, a DataFrame with a row for each spectrum. Its module lists the ``COLUMNS``
that it needs, so that a large catalogue is never in memory whole.
"""
