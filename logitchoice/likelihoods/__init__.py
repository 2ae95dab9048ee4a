"""Likelihood kernels: arrays in, arrays out.

Shapes are written with ``n`` cases (or units), ``J`` slots per case, ``A`` alternatives, ``K`` columns,
``P`` parameters and ``R`` draws. The long axis comes last, so sums over alternatives add contiguous slabs.
docs/mathematics.md has the formulas, in the symbols that the code uses.
"""
