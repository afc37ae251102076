"""Kept so that notebooks forked from relin 0.1.0 still run. Nothing else may import it.

New notebooks use `relin.kit`, and do their own analysis. Mend these helpers, but add none.
"""
